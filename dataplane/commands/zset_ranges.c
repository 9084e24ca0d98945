// Commands on ranges of sorted sets. Each turns its range into ranks first.
#include "commands/collection_reply.h"
#include "commands/draft.h"
#include "commands/families.h"
#include "resp/real.h"
#include "store/zset_sort.h"

enum range_kind {
    BY_RANK,
    BY_SCORE,
    BY_NAME,
};

struct bound {
    int64_t index;
    double score;
    struct bytes name;
    char marker; // '[' includes it and '(' does not; '-' and '+' are beyond every name
};

struct range {
    enum range_kind kind;
    struct bound bounds[2]; // by side
};

static bool read_bound(struct call *call, size_t position, enum range_kind kind,
                       struct bound *bound)
{
    if (kind == BY_RANK)
        return call_integer(call, position, &bound->index);
    struct bytes text = call->argv[position];
    bound->marker = text.length > 0 ? text.data[0] : '\0';
    if (kind == BY_SCORE) {
        bound->marker = bound->marker == '(' ? '(' : '[';
        return double_parse_loosely(bytes_after(text, bound->marker == '('), &bound->score) ||
               call_fail(call, "ERR min or max is not a float");
    }
    bound->name = bytes_after(text, text.length > 0);
    bool is_endless = (bound->marker == '-' || bound->marker == '+') &&
                      (text.length == 1 || text.data[1] == '\0');
    return is_endless || bound->marker == '(' || bound->marker == '[' ||
           call_fail(call, "ERR min or max not valid string range item");
}

static bool read_range(struct call *call, size_t low, size_t high, struct range *range)
{
    return read_bound(call, low, range->kind, &range->bounds[LEFT]) &&
           read_bound(call, high, range->kind, &range->bounds[RIGHT]);
}

static size_t rank_of_edge(const struct collection *zset, const struct range *range, enum side edge)
{
    const struct bound *bound = &range->bounds[edge];
    enum side side = bound->marker == '(' ? side_opposite(edge) : edge;
    if (range->kind == BY_SCORE)
        return zset_rank_of_score(zset, bound->score, side);
    if (bound->marker == '-' || bound->marker == '+')
        return bound->marker == '-' ? 0 : collection_count(zset);
    return zset_rank_of_name(zset, bound->name, side);
}

static struct index_range ranks_of(const struct collection *zset, const struct range *range)
{
    size_t total = collection_count(zset);
    if (range->kind == BY_RANK)
        return index_range_within(range->bounds[LEFT].index, range->bounds[RIGHT].index, total);
    if (total == 0)
        return (struct index_range){0};
    size_t first = rank_of_edge(zset, range, LEFT);
    size_t end = rank_of_edge(zset, range, RIGHT);
    return (struct index_range){first, end > first ? end - first : 0};
}

// A command of the ZRANGE family.
struct query {
    struct range range;
    bool is_open; // BYSCORE, BYLEX and REV may be given
    bool is_reversed;
    bool stores;
    bool with_scores;
    int64_t offset;
    int64_t limit;
};

static bool read_options(struct call *call, size_t at, struct query *query)
{
    query->limit = -1;
    for (; at < call->argc; at++) {
        struct bytes word = call->argv[at];
        bool takes_kind = query->is_open && query->range.kind == BY_RANK;
        if (!query->stores && bytes_are_word(word, "withscores")) {
            query->with_scores = true;
        } else if (at + 2 < call->argc && bytes_are_word(word, "limit")) {
            if (!call_integer(call, at + 1, &query->offset) ||
                !call_integer(call, at + 2, &query->limit))
                return false;
            at += 2;
        } else if (query->is_open && !query->is_reversed && bytes_are_word(word, "rev")) {
            query->is_reversed = true;
        } else if (takes_kind && bytes_are_word(word, "bylex")) {
            query->range.kind = BY_NAME;
        } else if (takes_kind && bytes_are_word(word, "byscore")) {
            query->range.kind = BY_SCORE;
        } else {
            return call_fail(call, ERROR_SYNTAX);
        }
    }
    if (query->limit != -1 && query->range.kind == BY_RANK)
        return call_fail(call, "ERR syntax error, LIMIT is only supported in combination with "
                               "either BYSCORE or BYLEX");
    return !query->with_scores || query->range.kind != BY_NAME ||
           call_fail(call, "ERR syntax error, WITHSCORES not supported in combination with BYLEX");
}

static struct index_range ranks_of_query(const struct collection *zset, const struct query *query)
{
    struct index_range ranks = ranks_of(zset, &query->range);
    if (query->range.kind == BY_RANK) {
        if (query->is_reversed)
            ranks.first = collection_count(zset) - ranks.first - ranks.count;
        return ranks;
    }
    // As unsigned numbers, a negative offset skips everything and a negative limit takes it all.
    size_t skipped = MIN((size_t)query->offset, ranks.count);
    size_t count = MIN((size_t)query->limit, ranks.count - skipped);
    return (struct index_range){
        ranks.first + (query->is_reversed ? ranks.count - skipped - count : skipped), count};
}

// False if the draft is gone.
static bool add_index(struct draft *draft, struct collection *zset)
{
    arena_ref root = 0;
    struct collection index = draft_hashed(draft, TYPE_HASH, &root);
    struct zset_sort sort;
    for (zset_sort_start(&sort, zset); zset_sort_next(&sort);) {
        if (!draft_reserve_put(draft, &index, sort.name.bytes.length, sizeof(sort.score))) {
            node_discard(&draft->store->arena, root);
            return false;
        }
        zset_index_put(&index, sort.name, sort.score);
    }
    zset_finish(zset, root);
    return true;
}

// False if the draft is gone.
static bool copy_range(struct draft *draft, const struct collection *zset, struct index_range ranks)
{
    struct collection result = draft_collection(draft, TYPE_ZSET);
    struct tree_walk walk = tree_walk_from(&zset->tree, tree_gap(&zset->tree, ranks.first));
    for (size_t i = 0; i < ranks.count; i++) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        struct value name = collection_name(zset, &cell, &room);
        if (!draft_reserve_member(draft, name.bytes.length))
            return false;
        zset_insert(&result, name, cell_score(&cell));
    }
    return !zset_needs_index(&result) || add_index(draft, &result);
}

static size_t ample_size_of_range(const struct collection *zset, struct index_range ranks)
{
    struct tree_load load = {0};
    struct tree_walk walk = tree_walk_from(&zset->tree, tree_gap(&zset->tree, ranks.first));
    for (size_t i = 0; i < ranks.count; i++) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        tree_load_add(&load, collection_name(zset, &cell, &room).bytes.length, 0);
    }
    return tree_ample_size(load) + zset_index_ample_size(load);
}

static void store_range(struct call *call, const struct collection *zset, struct index_range ranks)
{
    struct key key = call_key(call, 1, KEY_WRITE);
    struct draft draft = draft_start(call, &key);
    if (ranks.count == 0 || copy_range(&draft, zset, ranks))
        draft_store(&draft, &key, TYPE_ZSET);
    else if (draft_may_cost_keys(&draft))
        draft_forecast(&draft, ample_size_of_range(zset, ranks), 0);
}

static void serve_query(struct call *call, struct query query)
{
    size_t at = query.stores ? 2 : 1;
    if (!read_options(call, at + 3, &query))
        return;
    bool is_swapped = query.is_reversed && query.range.kind != BY_RANK;
    if (!read_range(call, at + 1 + is_swapped, at + 2 - is_swapped, &query.range))
        return;
    struct key key = call_key(call, at, KEY_READ);
    if (!call_expect_type(call, &key, TYPE_ZSET))
        return;
    arena_ref no_root = 0;
    struct collection zset = collection_or_empty(&key, TYPE_ZSET, &no_root);
    struct index_range ranks = ranks_of_query(&zset, &query);
    if (query.stores) {
        store_range(call, &zset, ranks);
        return;
    }
    enum cell_parts parts = cell_parts_with(&call->reply, query.with_scores);
    struct rope_place gap =
        tree_gap(&zset.tree, ranks.first + (query.is_reversed ? ranks.count : 0));
    reply_cell_array(&call->reply, ranks.count, parts);
    reply_cell_range(call, &key, &zset, gap, query.is_reversed ? LEFT : RIGHT, ranks.count, parts);
}

// Counts a range and, for a write, removes it.
static void count_range(struct call *call, enum range_kind kind)
{
    bool removes = call->command->flags & COMMAND_WRITE;
    struct range range = {.kind = kind};
    struct key key;
    if (!read_range(call, 2, 3, &range) ||
        !call_typed_key(call, removes ? KEY_WRITE : KEY_READ, TYPE_ZSET, &key))
        return;
    arena_ref no_root = 0;
    struct collection zset = collection_or_empty(&key, TYPE_ZSET, &no_root);
    struct index_range ranks = ranks_of(&zset, &range);
    if (removes)
        collection_key_remove_range(&key, ranks);
    reply_integer(&call->reply, (int64_t)ranks.count);
}

static void run_zrange(struct call *call)
{
    serve_query(call, (struct query){.is_open = true});
}

static void run_zrangestore(struct call *call)
{
    serve_query(call, (struct query){.is_open = true, .stores = true});
}

static void run_zrevrange(struct call *call)
{
    serve_query(call, (struct query){.is_reversed = true});
}

static void run_zrangebyscore(struct call *call)
{
    serve_query(call, (struct query){.range.kind = BY_SCORE});
}

static void run_zrevrangebyscore(struct call *call)
{
    serve_query(call, (struct query){.range.kind = BY_SCORE, .is_reversed = true});
}

static void run_zrangebylex(struct call *call)
{
    serve_query(call, (struct query){.range.kind = BY_NAME});
}

static void run_zrevrangebylex(struct call *call)
{
    serve_query(call, (struct query){.range.kind = BY_NAME, .is_reversed = true});
}

static void run_by_rank(struct call *call)
{
    count_range(call, BY_RANK);
}

static void run_by_score(struct call *call)
{
    count_range(call, BY_SCORE);
}

static void run_by_name(struct call *call)
{
    count_range(call, BY_NAME);
}

#define LIMIT "[LIMIT offset count]"

static const struct command rows[] = {
    {"zrange", run_zrange, -4, 0, ONE_KEY, REACH_BY_INDEX | REACH_PAGE,
     .syntax = "key start stop [BYSCORE|BYLEX] [REV] " LIMIT " [WITHSCORES]",
     .summary = "Returns the members in a range of indexes, scores or names."},
    {"zrangestore", run_zrangestore, -5, COMMAND_WRITE | COMMAND_GROWS, TWO_KEYS,
     .syntax = "destination source min max [BYSCORE|BYLEX] [REV] " LIMIT,
     .summary = "Stores the result of ZRANGE."},
    {"zrevrange", run_zrevrange, -4, 0, ONE_KEY, REACH_RIGHT | REACH_PAGE,
     .syntax = "key start stop [WITHSCORES]", .summary = "ZRANGE with REV."},
    {"zrangebyscore", run_zrangebyscore, -4, 0, ONE_KEY, REACH_PAGE,
     .syntax = "key min max [WITHSCORES] " LIMIT, .summary = "ZRANGE with BYSCORE."},
    {"zrevrangebyscore", run_zrevrangebyscore, -4, 0, ONE_KEY, REACH_PAGE,
     .syntax = "key max min [WITHSCORES] " LIMIT, .summary = "ZRANGE with BYSCORE and REV."},
    {"zrangebylex", run_zrangebylex, -4, 0, ONE_KEY, REACH_PAGE, .syntax = "key min max " LIMIT,
     .summary = "ZRANGE with BYLEX."},
    {"zrevrangebylex", run_zrevrangebylex, -4, 0, ONE_KEY, REACH_PAGE,
     .syntax = "key max min " LIMIT, .summary = "ZRANGE with BYLEX and REV."},
    {"zcount", run_by_score, 4, COMMAND_FAST, ONE_KEY, REACH_PAGE, .syntax = "key min max",
     .summary = "Counts the members in a range of scores."},
    {"zlexcount", run_by_name, 4, COMMAND_FAST, ONE_KEY, REACH_PAGE, .syntax = "key min max",
     .summary = "Counts the members in a range of names."},
    {"zremrangebyrank", run_by_rank, 4, COMMAND_WRITE, ONE_KEY, REACH_LEFT,
     .syntax = "key start stop", .summary = "Removes the members in a range of indexes."},
    {"zremrangebyscore", run_by_score, 4, COMMAND_WRITE, ONE_KEY, REACH_LEFT,
     .syntax = "key min max", .summary = "Removes the members in a range of scores."},
    {"zremrangebylex", run_by_name, 4, COMMAND_WRITE, ONE_KEY, REACH_LEFT, .syntax = "key min max",
     .summary = "Removes the members in a range of names."},
};

const struct command_family zset_range_commands = COMMAND_FAMILY("Sorted sets", "sorted-set", rows);
