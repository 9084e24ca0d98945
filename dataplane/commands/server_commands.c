// Commands on the node as a whole, and on how it stores a key.
#include "base/clock.h"
#include "commands/families.h"
#include "commands/text.h"
#include "store/collection.h"

static void run_time(struct call *call)
{
    uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    int64_t parts[] = {(int64_t)(now_ns / NS_PER_SECOND),
                       (int64_t)(now_ns % NS_PER_SECOND / NS_PER_US)};
    reply_array(&call->reply, COUNT_OF(parts));
    reply_ids(&call->reply, parts, COUNT_OF(parts));
}

static void run_dbsize(struct call *call)
{
    reply_integer(&call->reply, (int64_t)server_key_count(call->server, call->session->tenant));
}

static void run_flush(struct call *call)
{
    if (call->argc > 2 || (call->argc == 2 && !bytes_are_word(call->argv[1], "sync") &&
                           !bytes_are_word(call->argv[1], "async"))) {
        call_fail(call, ERROR_SYNTAX);
        return;
    }
    if (call->server->journal == NULL) {
        for (unsigned core = 0; core < call->server->core_count; core++)
            keyspace_flush(call_keyspace(call, core));
    } else if (!call->server->journal->flush(call)) {
        return;
    }
    reply_ok(&call->reply);
}

static bool parse_samples(struct call *call)
{
    for (size_t at = 3; at < call->argc; at += 2) {
        int64_t samples;
        if (!bytes_are_word(call->argv[at], "samples") || at + 1 == call->argc)
            return call_fail(call, ERROR_SYNTAX);
        if (!call_integer(call, at + 1, &samples))
            return false;
        if (samples < 0)
            return call_fail(call, ERROR_SYNTAX);
    }
    return true;
}

static void run_memory_usage(struct call *call)
{
    if (!parse_samples(call))
        return;
    struct key key = call_key(call, 2, KEY_PEEK);
    if (key.entry != NULL)
        reply_integer(&call->reply, (int64_t)store_entry_size(key.store, key.entry));
    else
        reply_null(&call->reply);
}

static void run_object_encoding(struct call *call)
{
    struct key key = call_key(call, 2, KEY_PEEK);
    if (key.entry == NULL)
        reply_null(&call->reply);
    else if (key.entry->type == TYPE_STRING)
        reply_text(&call->reply, key.entry->rooted ? "raw" : "embstr");
    else if (key.entry->type == TYPE_LIST)
        reply_text(&call->reply, "hybridlist");
    else
        reply_text(&call->reply, collection_encoding_name(&key));
}

// Exporters ask at every scrape, and an error each time would show in the error rate.
static void run_latency_latest(struct call *call)
{
    reply_array(&call->reply, 0);
}

static const struct command latency_rows[] = {
    {"latency|latest", run_latency_latest, 2, .syntax = "",
     .summary = "Returns no events, as Redis does while its latency monitor is off."},
    HELP_ROW("latency"),
};

static const struct command memory_rows[] = {
    {"memory|usage", run_memory_usage, -3, .keys = {2, 2, 1, 0}, .syntax = "key [SAMPLES count]",
     .summary = "Returns the exact bytes that a key and its value take, without the index."},
    HELP_ROW("memory"),
};

static const struct command object_rows[] = {
    {"object|encoding", run_object_encoding, 3, COMMAND_FAST, .keys = {2, 2, 1, 0}, .syntax = "key",
     .summary = "Names the structure that holds a value."},
    HELP_ROW("object"),
};

static const struct command_family latency_family =
    COMMAND_FAMILY("LATENCY", "server", latency_rows);
static const struct command_family memory_family = COMMAND_FAMILY("MEMORY", "server", memory_rows);
static const struct command_family object_family = COMMAND_FAMILY("OBJECT", "generic", object_rows);

#define FLUSHES (COMMAND_WRITE | COMMAND_ALL_STORES | COMMAND_KEYSPACE)

static const struct command rows[] = {
    {"time", run_time, 1, COMMAND_FAST, .syntax = "",
     .summary = "Returns the Unix time in seconds and microseconds."},
    {"dbsize", run_dbsize, 1, COMMAND_ALL_STORES | COMMAND_KEYSPACE | COMMAND_FAST, .syntax = "",
     .summary = "Counts the keys."},
    {"flushall", run_flush, -1, FLUSHES, .syntax = "[ASYNC|SYNC]",
     .summary = "Removes every key, in constant time."},
    {"flushdb", run_flush, -1, FLUSHES, .syntax = "[ASYNC|SYNC]",
     .summary = "The same as FLUSHALL."},
    {"latency", NULL, -2, .syntax = "subcommand", .summary = "Answers monitoring tools.",
     .subcommands = &latency_family},
    {"memory", NULL, -2, .syntax = "subcommand", .summary = "Reports on memory.",
     .subcommands = &memory_family},
    {"object", NULL, -2, .syntax = "subcommand", .summary = "Reports on a value.",
     .subcommands = &object_family},
};

const struct command_family server_commands = COMMAND_FAMILY("Server", "server", rows);
