// BTree commands: fields in order under one key.
#include "commands/collection_reply.h"
#include "commands/collection_write.h"
#include "commands/families.h"

#define SHORT_RANGE 256

static void run_badd(struct call *call)
{
    serve_write(call, TYPE_BTREE);
}

static void run_bmergeex(struct call *call)
{
    serve_write_with_ttl(call, TYPE_BTREE, true);
}

static void run_bget(struct call *call)
{
    serve_get(call, TYPE_BTREE);
}

static void run_brem(struct call *call)
{
    serve_remove(call, TYPE_BTREE);
}

static void run_bcard(struct call *call)
{
    serve_count(call, TYPE_BTREE);
}

// Both ends are included.
struct bounds {
    bool has[2]; // by side
    struct tree_key keys[2];
};

static bool read_bounds(struct call *call, size_t at, struct bounds *bounds)
{
    size_t count = call->argc - at;
    bool has_both = count == 3 && bytes_are_word(call->argv[at], "startend");
    bounds->has[LEFT] = has_both || (count == 2 && bytes_are_word(call->argv[at], "start"));
    bounds->has[RIGHT] = has_both || (count == 2 && bytes_are_word(call->argv[at], "end"));
    if (count > 0 && !bounds->has[LEFT] && !bounds->has[RIGHT])
        return call_fail(call, ERROR_SYNTAX);
    if (bounds->has[LEFT])
        tree_key_set(&bounds->keys[LEFT], 0, 0, call_value(call, at + 1));
    if (bounds->has[RIGHT])
        tree_key_set(&bounds->keys[RIGHT], 0, 0, call_value(call, call->argc - 1));
    return !has_both || value_compare(bounds->keys[LEFT].name, bounds->keys[RIGHT].name) <= 0 ||
           call_fail(call, "ERR start is after end");
}

static struct rope_place edge_of(const struct tree *tree, const struct bounds *bounds,
                                 enum side side)
{
    if (bounds->has[side])
        return tree_bound(tree, &bounds->keys[side], side);
    return tree_gap(tree, side == LEFT ? 0 : tree_count(tree));
}

// A short range is counted along its leaves, which the reply needs anyway, and a long one by ranks.
static size_t count_range(const struct tree *tree, const struct bounds *bounds,
                          struct rope_place gap, enum side towards, size_t limit)
{
    const struct tree_key *last = bounds->has[towards] ? &bounds->keys[towards] : NULL;
    size_t count = tree_count_until(tree, gap, towards, last, MIN(limit, SHORT_RANGE));
    if (count < SHORT_RANGE)
        return count;
    size_t from = tree_rank(tree, gap);
    size_t to = tree_rank(tree, edge_of(tree, bounds, towards));
    return MIN(towards == RIGHT ? to - from : from - to, limit);
}

static void read_range(struct call *call, enum side towards)
{
    int64_t limit;
    struct bounds bounds;
    struct key key;
    if (!call_integer_within(call, 2, -1, INT64_MAX,
                             "ERR count must be -1, 0 or a positive integer", &limit) ||
        !read_bounds(call, 3, &bounds) || !call_typed_key(call, KEY_READ, TYPE_BTREE, &key))
        return;
    if (key.entry == NULL) {
        reply_null_array(&call->reply);
        return;
    }
    struct collection btree = collection_of_key(&key);
    struct rope_place gap = edge_of(&btree.tree, &bounds, side_opposite(towards));
    size_t count = count_range(&btree.tree, &bounds, gap, towards, limit);
    reply_cell_array(&call->reply, count, CELL_BOTH);
    reply_cell_range(call, &key, &btree, gap, towards, count, CELL_BOTH);
}

static void run_brange(struct call *call)
{
    read_range(call, RIGHT);
}

static void run_brevrange(struct call *call)
{
    read_range(call, LEFT);
}

static void run_bremrange(struct call *call)
{
    struct bounds bounds;
    struct key key;
    if (!read_bounds(call, 2, &bounds) || !call_typed_key(call, KEY_WRITE, TYPE_BTREE, &key))
        return;
    struct index_range range = {0};
    if (key.entry != NULL) {
        struct collection btree = collection_of_key(&key);
        range.first = tree_rank(&btree.tree, edge_of(&btree.tree, &bounds, LEFT));
        range.count = tree_rank(&btree.tree, edge_of(&btree.tree, &bounds, RIGHT)) - range.first;
    }
    collection_key_remove_range(&key, range);
    reply_integer(&call->reply, (int64_t)range.count);
}

#define OWN COMMAND_NOT_REDIS
#define ADDS (OWN | COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST)
#define BOUNDS "[START start | END end | STARTEND start end]"

static const struct command rows[] = {
    {"badd", run_badd, -4, ADDS, ONE_KEY, REACH_FIELD,
     .syntax = "key field value [field value ...]",
     .summary = "Sets fields, and counts the new ones. Fields sort as unsigned bytes."},
    {"bmergeex", run_bmergeex, -5, ADDS, ONE_KEY, REACH_RIGHT,
     .syntax = "key milliseconds field value [field value ...]",
     .summary = "Adds the absent fields and, if there were any, sets the TTL; -1 sets none."},
    {"bget", run_bget, 3, OWN | COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key field",
     .summary = "Returns the value of a field."},
    {"brem", run_brem, -3, OWN | COMMAND_WRITE | COMMAND_FAST, ONE_KEY, REACH_FIELD,
     .syntax = "key field [field ...]", .summary = "Removes fields, and counts them."},
    {"bcard", run_bcard, 2, OWN | COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "Counts the fields."},
    {"brange", run_brange, -3, OWN, ONE_KEY, REACH_BOUND | REACH_LEFT | REACH_PAGE,
     .syntax = "key count " BOUNDS,
     .summary = "Returns up to `count` fields (-1: all) and their values, ascending, with the "
                "bounds included. Nil if the key is missing."},
    {"brevrange", run_brevrange, -3, OWN, ONE_KEY, REACH_LAST | REACH_RIGHT | REACH_PAGE,
     .syntax = "key count " BOUNDS, .summary = "As BRANGE, but descending from the end."},
    {"bremrange", run_bremrange, -2, OWN | COMMAND_WRITE, ONE_KEY, REACH_LEFT,
     .syntax = "key " BOUNDS, .summary = "Removes the fields within the bounds, and counts them."},
};

const struct command_family btree_commands = COMMAND_FAMILY("BTrees", "btree", rows);
