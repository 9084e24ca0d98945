// Commands that combine sets.
#include "commands/algebra.h"
#include "commands/families.h"

static void operate(struct call *call, enum operation operation, enum outcome outcome)
{
    struct algebra algebra;
    size_t first = outcome == OUTCOME_STORE ? 2 : 1;
    if (!algebra_start(&algebra, call, TYPE_SET, operation, first, call->argc - first))
        return;
    if (outcome == OUTCOME_STORE)
        algebra_store(&algebra);
    else
        algebra_reply(&algebra, false);
}

static void run_sunion(struct call *call)
{
    operate(call, UNION, OUTCOME_REPLY);
}

static void run_sunionstore(struct call *call)
{
    operate(call, UNION, OUTCOME_STORE);
}

static void run_sinter(struct call *call)
{
    operate(call, INTERSECTION, OUTCOME_REPLY);
}

static void run_sinterstore(struct call *call)
{
    operate(call, INTERSECTION, OUTCOME_STORE);
}

static void run_sdiff(struct call *call)
{
    operate(call, DIFFERENCE, OUTCOME_REPLY);
}

static void run_sdiffstore(struct call *call)
{
    operate(call, DIFFERENCE, OUTCOME_STORE);
}

static bool read_limit(struct call *call, int64_t key_count, int64_t *limit)
{
    if ((size_t)key_count > call->argc - 2)
        return call_fail(call, "ERR Number of keys can't be greater than number of args");
    for (size_t at = 2 + key_count; at < call->argc; at += 2) {
        if (at + 1 == call->argc || !bytes_are_word(call->argv[at], "limit"))
            return call_fail(call, ERROR_SYNTAX);
        if (!call_integer_within(call, at + 1, 0, INT64_MAX, ERROR_NEGATIVE_LIMIT, limit))
            return false;
    }
    return true;
}

static void run_sintercard(struct call *call)
{
    int64_t key_count;
    int64_t limit = 0;
    struct algebra algebra;
    if (call_integer_within(call, 1, 1, INT64_MAX, ERROR_KEY_COUNT, &key_count) &&
        read_limit(call, key_count, &limit) &&
        algebra_start(&algebra, call, TYPE_SET, INTERSECTION, 2, key_count))
        algebra_count(&algebra, limit);
}

static const struct command rows[] = {
    {"sunion", run_sunion, -2, 0, ALL_KEYS, .syntax = "key [key ...]",
     .summary = "Returns the members of any of the sets."},
    {"sunionstore", run_sunionstore, -3, COMMAND_WRITE | COMMAND_GROWS, ALL_KEYS,
     .syntax = "destination key [key ...]", .summary = "Stores the result of SUNION."},
    {"sinter", run_sinter, -2, 0, ALL_KEYS, .syntax = "key [key ...]",
     .summary = "Returns the members that are in all of the sets."},
    {"sinterstore", run_sinterstore, -3, COMMAND_WRITE | COMMAND_GROWS, ALL_KEYS,
     .syntax = "destination key [key ...]", .summary = "Stores the result of SINTER."},
    {"sdiff", run_sdiff, -2, 0, ALL_KEYS, .syntax = "key [key ...]",
     .summary = "Returns the members that are only in the first of the sets."},
    {"sdiffstore", run_sdiffstore, -3, COMMAND_WRITE | COMMAND_GROWS, ALL_KEYS,
     .syntax = "destination key [key ...]", .summary = "Stores the result of SDIFF."},
    {"sintercard", run_sintercard, -3, .keys = {.count_at = 1},
     .syntax = "numkeys key [key ...] [LIMIT limit]", .summary = "Counts the result of SINTER."},
};

const struct command_family set_algebra_commands = COMMAND_FAMILY("Sets", "set", rows);
