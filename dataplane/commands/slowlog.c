#include "commands/slowlog.h"

#include <sys/param.h>

#include "base/clock.h"
#include "commands/families.h"
#include "commands/text.h"

// Redis's own limits.
#define MAX_ARGUMENTS 32
#define MAX_ARGUMENT_LENGTH 128
#define NOTE_SIZE 48
#define MAX_BULK_SIZE (REPLY_NUMBER_ROOM + MAX_ARGUMENT_LENGTH + NOTE_SIZE)

static void add_argument(struct slow_command *entry, struct bytes start, const char *note)
{
    char *at = entry->arguments + entry->argument_length;
    at = reply_put_number(at, '$', (int64_t)(start.length + strlen(note)));
    at = stpcpy(stpcpy(mempcpy(at, start.data, start.length), note), "\r\n");
    entry->argument_length = at - entry->arguments;
    entry->argument_count++;
}

static void add_arguments(struct slow_command *entry, const struct call *call)
{
    const struct command *command = call->command;
    size_t name_words = strchr(command->name, '|') != NULL ? 2 : 1;
    for (size_t i = 0; i < call->argc; i++) {
        struct bytes argument = call->argv[i];
        char note[NOTE_SIZE] = "";
        if (i + 1 < call->argc &&
            (i + 1 == MAX_ARGUMENTS ||
             entry->argument_length + 2 * MAX_BULK_SIZE > SLOWLOG_ARGUMENT_SPACE)) {
            snprintf(note, sizeof(note), "... (%zu more arguments)", call->argc - i);
            add_argument(entry, BYTES(""), note);
            return;
        }
        if (command->flags & COMMAND_SECRET && i >= name_words)
            argument = BYTES("(redacted)");
        if (argument.length > MAX_ARGUMENT_LENGTH) {
            snprintf(note, sizeof(note), "... (%zu more bytes)",
                     argument.length - MAX_ARGUMENT_LENGTH);
            argument.length = MAX_ARGUMENT_LENGTH;
        }
        add_argument(entry, argument, note);
    }
}

void slowlog_init(struct slowlog *log)
{
    for (size_t i = 0; i < SETTINGS_MAX_SLOWLOG; i++)
        log->order[i].entry = i;
}

static bool is_visible(struct slow_place place, unsigned viewer)
{
    return viewer == TENANT_DEFAULT || place.tenant == viewer;
}

static size_t visible_count(const struct slowlog *log, unsigned viewer)
{
    return viewer == TENANT_DEFAULT ? log->count : log->counts[viewer];
}

static void drop_visible(struct slowlog *log, unsigned viewer)
{
    size_t kept = 0;
    for (size_t i = 0; i < log->count; i++) {
        struct slow_place place = log->order[i];
        if (is_visible(place, viewer)) {
            log->counts[place.tenant]--;
        } else {
            log->order[i] = log->order[kept];
            log->order[kept++] = place;
        }
    }
    log->count = kept;
}

void slowlog_forget(struct slowlog *log, unsigned tenant)
{
    lock_take(&log->lock);
    drop_visible(log, tenant);
    log->next_own_ids[tenant] = 0;
    lock_release(&log->lock);
}

static void drop_one(struct slowlog *log)
{
    size_t oldest = 0;
    for (size_t i = 1; i < log->count && log->counts[log->order[oldest].tenant] < log->count - i;
         i++) {
        if (log->counts[log->order[i].tenant] > log->counts[log->order[oldest].tenant])
            oldest = i;
    }
    struct slow_place place = log->order[oldest];
    memmove(&log->order[oldest], &log->order[oldest + 1], (--log->count - oldest) * sizeof(place));
    log->order[log->count] = place;
    log->counts[place.tenant]--;
}

// Locks the log, and drops what is beyond its length.
static struct slowlog *open_log(struct server *server)
{
    struct slowlog *log = &server->slowlog;
    lock_take(&log->lock);
    while (log->count > (size_t)server->settings->slowlog_max_len)
        drop_one(log);
    return log;
}

// Of a transaction, each queued command is recorded when it runs.
static bool has_run_by_itself(const struct call *call)
{
    return call->command != NULL && !(call->command->flags & COMMAND_EXEC) &&
           (!call->session->in_transaction || call->command->flags & COMMAND_UNQUEUED);
}

NEVER_INLINE void slowlog_consider(const struct call *call, uint64_t started_ns)
{
    uint64_t microseconds = (clock_monotonic_ns() - started_ns) / NS_PER_US;
    // A negative threshold becomes one that nothing reaches.
    if (microseconds < (uint64_t)call->server->settings->slowlog_log_slower_than ||
        !has_run_by_itself(call))
        return;
    struct slowlog *log = open_log(call->server);
    if (log->count == SETTINGS_MAX_SLOWLOG)
        drop_one(log);
    unsigned tenant = call->session->tenant;
    struct slow_place *place = &log->order[log->count++];
    place->tenant = tenant;
    log->counts[tenant]++;
    struct slow_command *entry = &log->entries[place->entry];
    *entry = (struct slow_command){.id = log->next_id++,
                                   .own_id = log->next_own_ids[tenant]++,
                                   .unix_seconds = call->now_ms / 1000,
                                   .microseconds = (int64_t)microseconds,
                                   .peer = call->session->peer};
    memcpy(entry->client_name, session_labels(call->session)->name, sizeof(entry->client_name));
    add_arguments(entry, call);
    lock_release(&log->lock);
}

static void reply_entry(struct reply *reply, const struct slow_command *entry, unsigned viewer)
{
    char peer[ENDPOINT_MAX_TEXT];
    endpoint_format(&entry->peer, peer);
    reply_array(reply, 6);
    reply_integer(reply, viewer == TENANT_DEFAULT ? entry->id : entry->own_id);
    reply_integer(reply, entry->unix_seconds);
    reply_integer(reply, entry->microseconds);
    reply_array(reply, entry->argument_count);
    reply_raw(reply, (struct bytes){entry->arguments, entry->argument_length});
    reply_text(reply, peer);
    reply_text(reply, entry->client_name);
}

static void run_slowlog_get(struct call *call)
{
    int64_t count = 10;
    if ((call->argc > 3 && !call_fail_subcommand(call)) ||
        (call->argc == 3 &&
         !call_integer_within(call, 2, -1, INT64_MAX,
                              "ERR count should be greater than or equal to -1", &count)))
        return;
    struct slowlog *log = open_log(call->server);
    unsigned viewer = call->session->tenant;
    size_t left = MIN((uint64_t)count, visible_count(log, viewer));
    reply_array(&call->reply, left);
    for (size_t i = log->count; left > 0;) {
        if (is_visible(log->order[--i], viewer)) {
            reply_entry(&call->reply, &log->entries[log->order[i].entry], viewer);
            left--;
        }
    }
    lock_release(&log->lock);
}

static void run_slowlog_len(struct call *call)
{
    struct slowlog *log = open_log(call->server);
    reply_integer(&call->reply, (int64_t)visible_count(log, call->session->tenant));
    lock_release(&log->lock);
}

static void run_slowlog_reset(struct call *call)
{
    struct slowlog *log = open_log(call->server);
    drop_visible(log, call->session->tenant);
    lock_release(&log->lock);
    reply_ok(&call->reply);
}

// These hold every store so as to take their place among the commands that other cores run.
static const struct command subcommand_rows[] = {
    {"slowlog|get", run_slowlog_get, -2, COMMAND_ALL_STORES, .syntax = "[count]",
     .summary = "Returns the latest slow commands: 10 by default, and all for -1."},
    {"slowlog|len", run_slowlog_len, 2, COMMAND_ALL_STORES, .syntax = "",
     .summary = "Counts the slow commands that are kept."},
    {"slowlog|reset", run_slowlog_reset, 2, COMMAND_ALL_STORES, .syntax = "",
     .summary = "Empties the log."},
    HELP_ROW("slowlog"),
};

static const struct command_family subcommands =
    COMMAND_FAMILY("SLOWLOG", "server", subcommand_rows);

static const struct command rows[] = {
    {"slowlog", NULL, -2, .syntax = "subcommand", .summary = "Reads the log of slow commands.",
     .subcommands = &subcommands},
};

const struct command_family slowlog_commands = COMMAND_FAMILY("Server", "server", rows);
