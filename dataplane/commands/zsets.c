// Commands on single members of sorted sets, and on their ends.
#include <math.h>

#include "commands/collection_reply.h"
#include "commands/collection_write.h"
#include "commands/families.h"
#include "resp/real.h"

enum add_flag {
    ADD_NX = 1 << 0,
    ADD_XX = 1 << 1,
    ADD_GT = 1 << 2,
    ADD_LT = 1 << 3,
    ADD_CH = 1 << 4,
    ADD_INCR = 1 << 5,
};

struct addition {
    unsigned flags;
    size_t first; // the position of the first score
    double first_score;
    struct tree_load load;
};

static unsigned add_flag_of(struct bytes word)
{
    static const char *const words[] = {"nx", "xx", "gt", "lt", "ch", "incr"};
    for (size_t i = 0; word.length > 0 && word.data[0] > '9' && i < COUNT_OF(words); i++) {
        if (bytes_are_word(word, words[i]))
            return 1U << i;
    }
    return 0;
}

static bool read_addition(struct call *call, struct addition *addition)
{
    for (addition->first = 2; addition->first < call->argc; addition->first++) {
        unsigned flag = add_flag_of(call->argv[addition->first]);
        if (flag == 0)
            break;
        addition->flags |= flag;
    }
    unsigned flags = addition->flags;
    size_t left = call->argc - addition->first;
    if (left == 0 || left % 2 != 0)
        return call_fail(call, ERROR_SYNTAX);
    if (flags & ADD_NX && flags & ADD_XX)
        return call_fail(call, "ERR XX and NX options at the same time are not compatible");
    if (__builtin_popcount(flags & (ADD_NX | ADD_GT | ADD_LT)) > 1)
        return call_fail(call, "ERR GT, LT, and/or NX options at the same time are not compatible");
    if (flags & ADD_INCR && left > 2)
        return call_fail(call, "ERR INCR option supports a single increment-element pair");
    // Backwards, so that the first score need not be parsed again.
    for (size_t at = call->argc - 2; at >= addition->first; at -= 2) {
        if (!double_parse(call->argv[at], &addition->first_score))
            return call_fail(call, ERROR_NOT_FLOAT);
        tree_load_add(&addition->load, call->argv[at + 1].length, 0);
    }
    return true;
}

static bool allows(unsigned flags, const struct member *member, double score)
{
    if (!member->found)
        return !(flags & ADD_XX);
    return !(flags & ADD_NX) && !(flags & ADD_GT && score <= member->score) &&
           !(flags & ADD_LT && score >= member->score);
}

static void increment(struct call *call, struct key *key, const struct addition *addition)
{
    if (!collection_key_reserve(call, key, TYPE_ZSET, addition->load))
        return;
    struct collection zset = collection_key_open(key, TYPE_ZSET);
    struct member member;
    double score = addition->first_score;
    if (zset_find(&zset, call_value(call, addition->first + 1), &member))
        score += member.score;
    if (!allows(addition->flags, &member, score)) {
        reply_null(&call->reply);
    } else if (isnan(score)) {
        call_fail(call, "ERR resulting score is not a number (NaN)");
    } else {
        if (!member.found || score != member.score) {
            zset_put(&zset, &member, score);
            key_changed(key);
        }
        reply_double(&call->reply, score);
    }
}

static void set_scores(struct call *call, struct key *key, const struct addition *addition)
{
    struct collection_write write;
    if (!collection_write_start(&write, call, key, TYPE_ZSET, addition->load))
        return;
    int64_t added = 0;
    int64_t changed = 0;
    for (size_t at = addition->first; at < call->argc; at += 2) {
        if (!collection_write_step(&write, call->argv[at + 1].length, 0))
            return;
        double score = addition->first_score;
        if (at > addition->first)
            double_parse(call->argv[at], &score);
        struct member member;
        zset_find(&write.collection, call_value(call, at + 1), &member);
        if (!allows(addition->flags, &member, score) || (member.found && score == member.score))
            continue;
        added += !member.found;
        changed++;
        zset_put(&write.collection, &member, score);
    }
    collection_write_end(&write, key, changed > 0);
    reply_integer(&call->reply, addition->flags & ADD_CH ? changed : added);
}

static void add(struct call *call, unsigned flags)
{
    struct addition addition = {.flags = flags};
    struct key key;
    if (!read_addition(call, &addition) || !call_typed_key(call, KEY_WRITE, TYPE_ZSET, &key))
        return;
    if (key.entry == NULL && addition.flags & ADD_XX) {
        if (addition.flags & ADD_INCR)
            reply_null(&call->reply);
        else
            reply_integer(&call->reply, 0);
    } else if (addition.flags & ADD_INCR) {
        increment(call, &key, &addition);
    } else {
        set_scores(call, &key, &addition);
    }
}

static void run_zadd(struct call *call)
{
    add(call, 0);
}

static void run_zincrby(struct call *call)
{
    add(call, ADD_INCR);
}

static void reply_scores(struct call *call, bool in_array)
{
    struct key key;
    if (!call_typed_key(call, KEY_READ, TYPE_ZSET, &key))
        return;
    arena_ref no_root = 0;
    struct collection zset = collection_or_empty(&key, TYPE_ZSET, &no_root);
    if (in_array)
        reply_array(&call->reply, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) {
        struct member member;
        if (zset_find(&zset, call_value(call, i), &member))
            reply_double(&call->reply, member.score);
        else
            reply_null(&call->reply);
    }
}

static void run_zscore(struct call *call)
{
    reply_scores(call, false);
}

static void run_zmscore(struct call *call)
{
    reply_scores(call, true);
}

static void reply_rank_from(struct call *call, enum side side)
{
    struct key key;
    if (!call_typed_key(call, KEY_READ, TYPE_ZSET, &key))
        return;
    arena_ref no_root = 0;
    struct collection zset = collection_or_empty(&key, TYPE_ZSET, &no_root);
    struct member member;
    if (!zset_find(&zset, call_value(call, 2), &member)) {
        reply_null(&call->reply);
        return;
    }
    size_t rank = zset_rank(&zset, &member);
    reply_integer(&call->reply,
                  (int64_t)(side == LEFT ? rank : collection_count(&zset) - 1 - rank));
}

static void run_zrank(struct call *call)
{
    reply_rank_from(call, LEFT);
}

static void run_zrevrank(struct call *call)
{
    reply_rank_from(call, RIGHT);
}

static void pop(struct call *call, struct key *key, enum side side, size_t count,
                enum cell_parts parts)
{
    arena_ref no_root = 0;
    struct collection zset = collection_or_empty(key, TYPE_ZSET, &no_root);
    size_t total = collection_count(&zset);
    count = MIN(count, total);
    reply_cell_array(&call->reply, count, parts);
    reply_cells(&call->reply, &zset, tree_gap(&zset.tree, side == LEFT ? 0 : total),
                side_opposite(side), count, parts);
    if (call_reply_fits(call))
        collection_key_remove_range(key,
                                    (struct index_range){side == LEFT ? 0 : total - count, count});
}

static void pop_end(struct call *call, enum side side)
{
    int64_t count = 1;
    struct key key;
    if (call->argc > 3)
        call_fail(call, ERROR_SYNTAX);
    else if ((call->argc == 2 ||
              call_integer_within(call, 2, 0, INT64_MAX, ERROR_NOT_POSITIVE, &count)) &&
             call_typed_key(call, KEY_WRITE, TYPE_ZSET, &key))
        pop(call, &key, side, count,
            call->argc == 3 ? cell_parts_with(&call->reply, true) : CELL_BOTH);
}

static void run_zpopmin(struct call *call)
{
    pop_end(call, LEFT);
}

static void run_zpopmax(struct call *call)
{
    pop_end(call, RIGHT);
}

static void run_zmpop(struct call *call)
{
    struct pop_request request;
    if (!call_pop_request(call, "min", "max", &request))
        return;
    for (size_t i = 0; i < request.key_count; i++) {
        struct key key = call_key(call, 2 + i, KEY_WRITE);
        if (!call_expect_type(call, &key, TYPE_ZSET))
            return;
        if (key.entry != NULL) {
            reply_array(&call->reply, 2);
            reply_bulk(&call->reply, key.name);
            pop(call, &key, request.side, request.count, CELL_PAIR);
            return;
        }
    }
    reply_null_array(&call->reply);
}

static void run_zrem(struct call *call)
{
    serve_remove(call, TYPE_ZSET);
}

static void run_zcard(struct call *call)
{
    serve_count(call, TYPE_ZSET);
}

static void run_zrandmember(struct call *call)
{
    serve_random(call, TYPE_ZSET, "withscores");
}

static void run_zscan(struct call *call)
{
    serve_scan(call, TYPE_ZSET);
}

#define ADDS (COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST)
#define POPS (COMMAND_WRITE | COMMAND_RETURNS_DATA)

static const struct command rows[] = {
    {"zadd", run_zadd, -4, ADDS, ONE_KEY, REACH_LAST,
     .syntax = "key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]",
     .summary = "Adds members, or changes their scores."},
    {"zincrby", run_zincrby, 4, ADDS, ONE_KEY, REACH_LAST, .syntax = "key increment member",
     .summary = "Adds to a member's score."},
    {"zrem", run_zrem, -3, COMMAND_WRITE | COMMAND_FAST, ONE_KEY, REACH_FIELD,
     .syntax = "key member [member ...]", .summary = "Removes members, and counts them."},
    {"zpopmin", run_zpopmin, -2, POPS, ONE_KEY, REACH_LEFT, .syntax = "key [count]",
     .summary = "Removes and returns the members with the lowest scores."},
    {"zpopmax", run_zpopmax, -2, POPS, ONE_KEY, REACH_RIGHT, .syntax = "key [count]",
     .summary = "Removes and returns the members with the highest scores."},
    {"zmpop", run_zmpop, -4, POPS, .keys = {.count_at = 1},
     .syntax = "numkeys key [key ...] MIN|MAX [COUNT count]",
     .summary = "Pops from the first of these sorted sets that exists."},
    {"zcard", run_zcard, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "Counts the members."},
    {"zscore", run_zscore, 3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key member",
     .summary = "Returns a member's score."},
    {"zmscore", run_zmscore, -3, COMMAND_FAST, ONE_KEY, REACH_FIELD,
     .syntax = "key member [member ...]", .summary = "Returns the scores of members."},
    {"zrank", run_zrank, 3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key member",
     .summary = "Returns a member's index, from the lowest score."},
    {"zrevrank", run_zrevrank, 3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key member",
     .summary = "Returns a member's index, from the highest score."},
    {"zrandmember", run_zrandmember, -2, 0, ONE_KEY, REACH_PAGE,
     .syntax = "key [count [WITHSCORES]]",
     .summary = "Returns random members, which may repeat if the count is negative."},
    {"zscan", run_zscan, -3, 0, ONE_KEY, REACH_PAGE,
     .syntax = "key cursor [MATCH pattern] [COUNT count]",
     .summary = "Walks the members and scores, some at a time."},
};

const struct command_family zset_commands = COMMAND_FAMILY("Sorted sets", "sorted-set", rows);
