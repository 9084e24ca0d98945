#include "commands/collection_reply.h"

#include <math.h>

#include "base/random.h"
#include "commands/long_reply.h"
#include "commands/scan.h"
#include "resp/real.h"

// The most that the inline parts of a cell take in a reply.
#define CELL_REPLY_ROOM (TREE_CELL_INLINE + 2 * (REPLY_NUMBER_ROOM + 2))
// Ranks are tried one by one while at least one in this many is wanted.
#define DENSE_SAMPLE 64

ALWAYS_INLINE char *put_line_end(char *at)
{
    return mempcpy(at, "\r\n", 2);
}

ALWAYS_INLINE void reply_cell(struct reply *reply, const struct collection *collection,
                              const struct cell *cell, enum cell_parts parts)
{
    struct arena *arena = collection->tree.rope.arena;
    if (parts == CELL_PAIR)
        reply_array(reply, 2);
    if (parts & CELL_NAME && (cell->name_blob != 0 || collection->tree.tag == ENCODING_INTEGERS)) {
        struct tree_key room;
        reply_value(reply, collection_name(collection, cell, &room));
    } else if (parts & CELL_NAME) {
        size_t lead_length = encoding_lead_length(collection->tree.tag);
        char *at = reply_put_number(reply_room(reply, CELL_REPLY_ROOM), '$',
                                    (int64_t)(cell_key_length(cell) - lead_length));
        reply->at = put_line_end(cell_copy_key(cell, lead_length, at));
    }
    if (!(parts & CELL_VALUE))
        return;
    if (collection->type == TYPE_ZSET) {
        reply_double(reply, cell_score(cell));
    } else if (cell->value_blob != 0) {
        reply_value(reply, value_of_blob(arena, cell->value_blob));
    } else {
        char *at = reply_put_number(reply_room(reply, CELL_REPLY_ROOM), '$', cell->value_length);
        reply->at = put_line_end(copy_short(at, cell->value, cell->value_length));
    }
}

struct cell_range {
    const struct collection *collection;
    struct rope_place gap;
    enum side side;
    enum cell_parts parts;
};

static size_t write_cells(struct reply *reply, const void *source, struct index_range range,
                          size_t stop)
{
    const struct cell_range *cells = source;
    const struct collection *collection = cells->collection;
    enum side side = cells->side;
    enum cell_parts parts = cells->parts;
    struct rope_place gap = cells->gap;
    if (range.first > 0) {
        size_t rank = tree_rank(&collection->tree, gap);
        gap = tree_gap(&collection->tree, side == RIGHT ? rank + range.first : rank - range.first);
    }
    size_t count = 0;
    struct tree_walk walk = tree_walk_from(&collection->tree, gap);
    do {
        struct cell cell = tree_walk_next(&walk, side);
        reply_cell(reply, collection, &cell, parts);
    } while (++count < range.count && !reply_has_reached(reply, stop));
    return count;
}

void reply_cells(struct reply *reply, const struct collection *collection, struct rope_place gap,
                 enum side side, size_t count, enum cell_parts parts)
{
    if (count > 0)
        write_cells(reply, &(struct cell_range){collection, gap, side, parts},
                    (struct index_range){0, count}, SIZE_MAX);
}

void reply_cell_range(struct call *call, const struct key *key, const struct collection *collection,
                      struct rope_place gap, enum side side, size_t count, enum cell_parts parts)
{
    reply_items(call, key, write_cells, &(struct cell_range){collection, gap, side, parts}, count);
}

void serve_all(struct call *call, enum value_type type, enum cell_parts parts)
{
    struct key key;
    if (!call_typed_key(call, KEY_READ, type, &key))
        return;
    arena_ref no_root = 0;
    struct collection collection = collection_or_empty(&key, type, &no_root);
    size_t count = collection_count(&collection);
    if (parts == CELL_BOTH)
        reply_map(&call->reply, count);
    else if (type == TYPE_SET)
        reply_set(&call->reply, count);
    else
        reply_array(&call->reply, count);
    reply_cell_range(call, &key, &collection, tree_gap(&collection.tree, 0), RIGHT, count, parts);
}

struct rank_sample rank_sample_start(struct store *store, size_t total, size_t count)
{
    return (struct rank_sample){random_next(&store->random), 0, total, count};
}

size_t rank_sample_next(struct rank_sample *sample)
{
    size_t range = sample->total - sample->next;
    if (sample->left == 1) {
        sample->next += random_below(&sample->random, range);
    } else if (range / DENSE_SAMPLE < sample->left) {
        while (random_below(&sample->random, sample->total - sample->next) >= sample->left)
            sample->next++;
    } else {
        // The least of `left` uniform numbers. At this density it is within 1% of an exact draw.
        double uniform = ldexp((double)(random_next(&sample->random) >> 11), -53);
        size_t skip = (size_t)((double)range * (1 - pow(uniform, 1 / (double)sample->left)));
        sample->next += MIN(skip, range - sample->left);
    }
    sample->left--;
    return sample->next++;
}

static void reply_rank(struct reply *reply, const struct collection *collection, size_t rank,
                       enum cell_parts parts)
{
    reply_cells(reply, collection, tree_gap(&collection->tree, rank), RIGHT, 1, parts);
}

void reply_sample(struct reply *reply, const struct collection *collection,
                  struct rank_sample sample, enum cell_parts parts)
{
    if (sample.left == sample.total) {
        reply_cells(reply, collection, tree_gap(&collection->tree, 0), RIGHT, sample.left, parts);
        return;
    }
    while (sample.left > 0)
        reply_rank(reply, collection, rank_sample_next(&sample), parts);
}

struct draws {
    const struct collection *collection;
    uint64_t *random;
    enum cell_parts parts;
};

static size_t write_draws(struct reply *reply, const void *source, struct index_range range,
                          size_t stop)
{
    const struct draws *draws = source;
    size_t total = collection_count(draws->collection);
    size_t count = 0;
    do
        reply_rank(reply, draws->collection, random_below(draws->random, total), draws->parts);
    while (++count < MIN(range.count, LONG_REPLY_ITEMS) && !reply_has_reached(reply, stop));
    return count;
}

static bool read_random_count(struct call *call, const char *with_word, int64_t *count)
{
    if (with_word == NULL && call->argc > 3)
        return call_fail(call, ERROR_SYNTAX);
    if (!call_integer_within(call, 2, -INT64_MAX, INT64_MAX, NULL, count))
        return false;
    if (call->argc == 3)
        return true;
    if (call->argc > 4 || with_word == NULL || !bytes_are_word(call->argv[3], with_word))
        return call_fail(call, ERROR_SYNTAX);
    return (*count >= -INT64_MAX / 2 && *count <= INT64_MAX / 2) ||
           call_fail(call, "ERR value is out of range");
}

void serve_random(struct call *call, enum value_type type, const char *with_word)
{
    struct reply *reply = &call->reply;
    struct key key;
    int64_t count = -1;
    if ((call->argc > 2 && !read_random_count(call, with_word, &count)) ||
        !call_typed_key(call, KEY_READ, type, &key))
        return;
    if (key.entry == NULL) {
        if (call->argc > 2)
            reply_array(reply, 0);
        else
            reply_null(reply);
        return;
    }
    struct collection collection = collection_of_key(&key);
    size_t total = collection_count(&collection);
    enum cell_parts parts = cell_parts_with(reply, call->argc == 4);
    size_t wanted = count < 0 ? (size_t)-count : MIN((size_t)count, total);
    // Each element takes some bytes, so an absurd count is refused before any is drawn.
    if (count < 0 && wanted > call->server->settings->memory / BYTES("$0\r\n\r\n").length) {
        call_fail(call, "OOM the reply would be larger than this node's memory");
        return;
    }
    if (call->argc > 2)
        reply_cell_array(reply, wanted, parts);
    if (count < 0)
        reply_items(call, &key, write_draws,
                    &(struct draws){&collection, &key.store->random, parts}, wanted);
    else if (wanted == total)
        reply_cell_range(call, &key, &collection, tree_gap(&collection.tree, 0), RIGHT, total,
                         parts);
    else
        reply_sample(reply, &collection, rank_sample_start(key.store, total, wanted), parts);
}

struct scan {
    struct collection owner;
    struct collection walked; // the index of a large sorted set, and else the owner
    struct scan_options options;
    struct scan_step step;
    bool has_overlong_name;
};

// A long name is matched in the scratch memory.
static bool name_matches(const struct call *call, struct scan *scan, struct value name)
{
    if (name.blob == 0 || scan_matches_all(&scan->options))
        return scan_matches(&scan->options, name.bytes);
    scan->has_overlong_name |= name.bytes.length > CALL_SCRATCH_SIZE;
    if (scan->has_overlong_name)
        return false;
    value_copy(name, 0, name.bytes.length, call->scratch);
    return scan_matches(&scan->options, (struct bytes){call->scratch, name.bytes.length});
}

// Counts the cells of the step that are to be returned, and writes them if `reply` is set.
static size_t visit_step(const struct call *call, struct scan *scan, struct reply *reply)
{
    size_t count = 0;
    struct tree_walk walk = tree_walk_from(&scan->walked.tree, scan->step.gap);
    for (size_t i = 0; i < scan->step.count; i++) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        struct value name = collection_name(&scan->walked, &cell, &room);
        double score = cell_score(&cell);
        if (!name_matches(call, scan, name) ||
            (scan->owner.pair != NULL && !zset_confirm(&scan->owner, &cell, &score)))
            continue;
        count++;
        if (reply == NULL)
            continue;
        reply_value(reply, name);
        char text[DOUBLE_ROOM];
        if (scan->owner.type == TYPE_ZSET)
            reply_bulk(reply, (struct bytes){text, double_format(text, score)});
        else if (scan->owner.type == TYPE_HASH)
            reply_value(reply, cell_value(scan->walked.tree.rope.arena, &cell));
    }
    return count;
}

void serve_scan(struct call *call, enum value_type type)
{
    struct scan scan = {0};
    struct key key;
    uint64_t cursor;
    if (!call_scan_cursor(call, 2, &cursor) || !call_typed_key(call, KEY_READ, type, &key))
        return;
    if (key.entry == NULL) {
        reply_scan_cursor(&call->reply, 0);
        reply_array(&call->reply, 0);
        return;
    }
    if (!call_scan_options(call, 3, &scan.options))
        return;
    scan.owner = collection_of_key(&key);
    scan.walked = scan.owner.pair ? zset_index(&scan.owner) : scan.owner;
    if (scan.walked.tree.tag == ENCODING_HASHED)
        scan.step = collection_scan(&scan.walked, cursor, scan.options.count);
    else
        scan.step = (struct scan_step){tree_gap(&scan.walked.tree, 0),
                                       collection_count(&scan.owner), .cursor = 0};

    enum cell_parts parts = type == TYPE_SET ? CELL_NAME : CELL_BOTH;
    bool is_plain = type != TYPE_ZSET && scan_matches_all(&scan.options);
    size_t count = is_plain ? scan.step.count : visit_step(call, &scan, NULL);
    if (scan.has_overlong_name) {
        reply_error(&call->reply, "ERR MATCH met a name that is longer than its limit of %zu bytes",
                    CALL_SCRATCH_SIZE);
        return;
    }
    reply_scan_cursor(&call->reply, scan.step.cursor);
    reply_cell_array(&call->reply, count, parts);
    if (is_plain)
        reply_cells(&call->reply, &scan.walked, scan.step.gap, RIGHT, count, parts);
    else
        visit_step(call, &scan, &call->reply);
}
