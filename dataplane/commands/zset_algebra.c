// Commands that combine sorted sets.
#include "commands/algebra.h"
#include "commands/families.h"
#include "resp/real.h"

struct options {
    enum outcome outcome;
    bool with_scores;
    int64_t limit;
};

static bool read_weights(struct algebra *algebra, size_t first)
{
    for (size_t i = 0; i < algebra->source_count; i++) {
        if (!double_parse(algebra->call->argv[first + i], &algebra->sources[i].weight))
            return call_fail(algebra->call, "ERR weight value is not a float");
    }
    return true;
}

static bool read_aggregate(struct algebra *algebra, struct bytes word)
{
    algebra->aggregate = bytes_are_word(word, "min")   ? AGGREGATE_MIN
                         : bytes_are_word(word, "max") ? AGGREGATE_MAX
                                                       : AGGREGATE_SUM;
    return algebra->aggregate != AGGREGATE_SUM || bytes_are_word(word, "sum") ||
           call_fail(algebra->call, ERROR_SYNTAX);
}

static bool read_options(struct algebra *algebra, size_t at, struct options *options)
{
    struct call *call = algebra->call;
    bool combines_scores = algebra->operation != DIFFERENCE && options->outcome != OUTCOME_COUNT;
    bool is_good = true;
    while (is_good && at < call->argc) {
        struct bytes word = call->argv[at++];
        size_t left = call->argc - at;
        if (combines_scores && left >= algebra->source_count && bytes_are_word(word, "weights")) {
            is_good = read_weights(algebra, at);
            at += algebra->source_count;
        } else if (combines_scores && left > 0 && bytes_are_word(word, "aggregate")) {
            is_good = read_aggregate(algebra, call->argv[at++]);
        } else if (options->outcome == OUTCOME_REPLY && bytes_are_word(word, "withscores")) {
            options->with_scores = true;
        } else if (options->outcome == OUTCOME_COUNT && left > 0 && bytes_are_word(word, "limit")) {
            is_good = call_integer_within(call, at++, 0, INT64_MAX, ERROR_NEGATIVE_LIMIT,
                                          &options->limit);
        } else {
            is_good = call_fail(call, ERROR_SYNTAX);
        }
    }
    return is_good;
}

static bool read_key_count(struct call *call, size_t position, int64_t *count)
{
    if (!call_integer(call, position, count))
        return false;
    if (*count < 1) {
        reply_error(&call->reply, "ERR at least 1 input key is needed for '%s' command",
                    call->command->name);
        return false;
    }
    return (size_t)*count < call->argc - position || call_fail(call, ERROR_SYNTAX);
}

static void operate(struct call *call, enum operation operation, enum outcome outcome)
{
    size_t first = call->command->keys.count_at + 1;
    int64_t count;
    struct algebra algebra;
    struct options options = {.outcome = outcome};
    if (!read_key_count(call, first - 1, &count) ||
        !algebra_start(&algebra, call, TYPE_ZSET, operation, first, count) ||
        !read_options(&algebra, first + count, &options))
        return;
    if (outcome == OUTCOME_STORE)
        algebra_store(&algebra);
    else if (outcome == OUTCOME_COUNT)
        algebra_count(&algebra, options.limit);
    else
        algebra_reply(&algebra, options.with_scores);
}

static void run_zunion(struct call *call)
{
    operate(call, UNION, OUTCOME_REPLY);
}

static void run_zunionstore(struct call *call)
{
    operate(call, UNION, OUTCOME_STORE);
}

static void run_zinter(struct call *call)
{
    operate(call, INTERSECTION, OUTCOME_REPLY);
}

static void run_zinterstore(struct call *call)
{
    operate(call, INTERSECTION, OUTCOME_STORE);
}

static void run_zdiff(struct call *call)
{
    operate(call, DIFFERENCE, OUTCOME_REPLY);
}

static void run_zdiffstore(struct call *call)
{
    operate(call, DIFFERENCE, OUTCOME_STORE);
}

static void run_zintercard(struct call *call)
{
    operate(call, INTERSECTION, OUTCOME_COUNT);
}

#define KEYS "numkeys key [key ...]"
#define WEIGHTED_KEYS KEYS " [WEIGHTS weight [weight ...]] [AGGREGATE SUM|MIN|MAX]"

static const struct command rows[] = {
    {"zunion", run_zunion, -3, .keys = {.count_at = 1}, .syntax = WEIGHTED_KEYS " [WITHSCORES]",
     .summary = "Returns the members of any of the keys."},
    {"zunionstore", run_zunionstore, -4, COMMAND_WRITE | COMMAND_GROWS, .keys = {1, 1, 1, 2},
     .syntax = "destination " WEIGHTED_KEYS, .summary = "Stores the result of ZUNION."},
    {"zinter", run_zinter, -3, .keys = {.count_at = 1}, .syntax = WEIGHTED_KEYS " [WITHSCORES]",
     .summary = "Returns the members that are in all of the keys."},
    {"zinterstore", run_zinterstore, -4, COMMAND_WRITE | COMMAND_GROWS, .keys = {1, 1, 1, 2},
     .syntax = "destination " WEIGHTED_KEYS, .summary = "Stores the result of ZINTER."},
    {"zdiff", run_zdiff, -3, .keys = {.count_at = 1}, .syntax = KEYS " [WITHSCORES]",
     .summary = "Returns the members that are only in the first of the keys."},
    {"zdiffstore", run_zdiffstore, -4, COMMAND_WRITE | COMMAND_GROWS, .keys = {1, 1, 1, 2},
     .syntax = "destination " KEYS, .summary = "Stores the result of ZDIFF."},
    {"zintercard", run_zintercard, -3, .keys = {.count_at = 1}, .syntax = KEYS " [LIMIT limit]",
     .summary = "Counts the result of ZINTER."},
};

const struct command_family zset_algebra_commands =
    COMMAND_FAMILY("Sorted sets", "sorted-set", rows);
