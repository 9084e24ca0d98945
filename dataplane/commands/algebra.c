#include "commands/algebra.h"

#include <math.h>

// The scratch memory holds the sources, and then a bit for each member of the first that is kept.
#define SOURCES_SIZE (ALGEBRA_MAX_KEYS * sizeof(struct source))
#define VERDICT_BITS ((CALL_SCRATCH_SIZE - SOURCES_SIZE) * 8)

bool algebra_start(struct algebra *algebra, struct call *call, enum value_type type,
                   enum operation operation, size_t first, size_t count)
{
    *algebra = (struct algebra){call, type, operation, AGGREGATE_SUM, call->scratch, count};
    if (count > ALGEBRA_MAX_KEYS) {
        reply_error(&call->reply, "ERR '%s' takes %d input keys at most", call->command->name,
                    ALGEBRA_MAX_KEYS);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct key key = call_key(call, first + i, KEY_READ);
        if (key.entry != NULL && key.entry->type != TYPE_SET && !call_expect_type(call, &key, type))
            return false;
        algebra->sources[i] = (struct source){key.store, key.entry, 1};
    }
    return true;
}

static struct collection source_collection(const struct source *source)
{
    return collection_of_key(&(struct key){.store = source->store, .entry = source->entry});
}

static size_t source_size(const struct source *source)
{
    if (source->entry == NULL)
        return 0;
    struct collection collection = source_collection(source);
    return collection_count(&collection);
}

// Smallest first, and otherwise as given: Redis adds scores up in this order too.
static void sort_sources(const struct algebra *algebra)
{
    struct source *sources = algebra->sources;
    uint32_t *sizes = (uint32_t *)&sources[ALGEBRA_MAX_KEYS];
    for (size_t i = 0; i < algebra->source_count && algebra->operation != DIFFERENCE; i++) {
        struct source moved = sources[i];
        uint32_t size = source_size(&moved);
        size_t at = i;
        for (; at > 0 && sizes[at - 1] > size; at--) {
            sources[at] = sources[at - 1];
            sizes[at] = sizes[at - 1];
        }
        sources[at] = moved;
        sizes[at] = size;
    }
}

// Reads the members of a source that exists.
struct source_walk {
    struct collection collection;
    struct tree_walk cells;
    double weight;
    size_t left;
    struct value name;
    double score; // weighted
    struct tree_key room;
};

static void source_walk_start(struct source_walk *walk, const struct source *source)
{
    walk->left = source_size(source);
    if (walk->left == 0)
        return;
    walk->collection = source_collection(source);
    walk->cells = tree_walk_from(&walk->collection.tree, tree_gap(&walk->collection.tree, 0));
    walk->weight = source->weight;
}

static double zero_if_nan(double score)
{
    return isnan(score) ? 0 : score;
}

static bool source_walk_next(struct source_walk *walk)
{
    if (walk->left == 0)
        return false;
    walk->left--;
    struct cell cell = tree_walk_next(&walk->cells, RIGHT);
    walk->name = collection_name(&walk->collection, &cell, &walk->room);
    walk->score =
        zero_if_nan(walk->weight * (walk->collection.type == TYPE_ZSET ? cell_score(&cell) : 1));
    return true;
}

static double combine(enum aggregate aggregate, double total, double score)
{
    if (aggregate == AGGREGATE_SUM)
        return zero_if_nan(total + score);
    return (aggregate == AGGREGATE_MIN ? score < total : score > total) ? score : total;
}

static bool source_find(const struct source *source, struct value name, double *score)
{
    if (source->entry == NULL)
        return false;
    struct collection collection = source_collection(source);
    struct member member;
    member.score = 1;
    bool found = collection.type == TYPE_ZSET ? zset_find(&collection, name, &member)
                                              : collection_find(&collection, name, &member.lookup);
    *score = source->weight * member.score;
    return found;
}

// Whether an intersection or a difference keeps this member of its first source. Sets its score.
static bool keeps(const struct algebra *algebra, struct source_walk *walk)
{
    for (size_t i = 1; i < algebra->source_count; i++) {
        double score = 0;
        bool found = source_find(&algebra->sources[i], walk->name, &score);
        if (found != (algebra->operation == INTERSECTION))
            return false;
        if (found)
            walk->score = combine(algebra->aggregate, walk->score, score);
    }
    return true;
}

// The sources whose members may be in the result.
static size_t contributing_count(const struct algebra *algebra)
{
    return algebra->operation == UNION ? algebra->source_count : 1;
}

static void add_member(const struct algebra *algebra, struct collection *result,
                       const struct source_walk *walk)
{
    struct member member;
    if (result->type == TYPE_SET) {
        if (!collection_find(result, walk->name, &member.lookup))
            collection_put(result, &member.lookup, BYTES(""));
    } else if (!zset_find(result, walk->name, &member)) {
        zset_put(result, &member, walk->score);
    } else {
        double score = combine(algebra->aggregate, member.score, walk->score);
        if (score != member.score)
            zset_put(result, &member, score);
    }
}

// Makes the result in the store of `home`, not attached. False if the call has to return.
static bool build(const struct algebra *algebra, struct key home, arena_ref *root)
{
    struct tree_load load = {0};
    for (size_t i = 0; i < contributing_count(algebra); i++) {
        if (algebra->sources[i].entry == NULL)
            continue;
        struct collection source = source_collection(&algebra->sources[i]);
        load_add_names(&load, &source, tree_gap(&source.tree, 0), collection_count(&source));
    }
    home.entry = NULL;
    if (load.count > 0 && !collection_key_reserve(algebra->call, &home, algebra->type, load))
        return false;

    *root = 0;
    struct collection result = collection_at(home.store, algebra->type, root, 0);
    for (size_t i = 0; i < contributing_count(algebra); i++) {
        struct source_walk walk;
        for (source_walk_start(&walk, &algebra->sources[i]); source_walk_next(&walk);) {
            if (algebra->operation == UNION || keeps(algebra, &walk))
                add_member(algebra, &result, &walk);
        }
    }
    return true;
}

void algebra_store(struct algebra *algebra)
{
    sort_sources(algebra);
    struct key key = call_key(algebra->call, 1, KEY_WRITE);
    arena_ref root;
    if (build(algebra, key, &root))
        collection_key_store(algebra->call, &key, algebra->type, root);
}

static uint8_t *verdicts_of(const struct algebra *algebra)
{
    return (uint8_t *)algebra->call->scratch + SOURCES_SIZE;
}

static size_t count_kept(const struct algebra *algebra, size_t limit)
{
    uint8_t *verdicts = verdicts_of(algebra);
    size_t count = 0;
    struct source_walk walk;
    source_walk_start(&walk, algebra->sources);
    for (size_t rank = 0; count < limit && source_walk_next(&walk); rank++) {
        bool is_kept = keeps(algebra, &walk);
        if (rank < VERDICT_BITS)
            verdicts[rank / 8] = (rank % 8 ? verdicts[rank / 8] : 0) | is_kept << rank % 8;
        count += is_kept;
    }
    return count;
}

void algebra_count(struct algebra *algebra, size_t limit)
{
    sort_sources(algebra);
    reply_integer(&algebra->call->reply, (int64_t)count_kept(algebra, limit ? limit : SIZE_MAX));
}

// A part of one set needs no sorting and has no duplicates, so it takes no memory.
static void reply_kept(const struct algebra *algebra)
{
    struct reply *reply = &algebra->call->reply;
    const uint8_t *verdicts = verdicts_of(algebra);
    reply_set(reply, count_kept(algebra, SIZE_MAX));
    struct source_walk walk;
    source_walk_start(&walk, algebra->sources);
    for (size_t rank = 0; source_walk_next(&walk); rank++) {
        if (rank < VERDICT_BITS ? verdicts[rank / 8] >> rank % 8 & 1 : keeps(algebra, &walk))
            reply_value(reply, walk.name);
    }
}

void algebra_reply(struct algebra *algebra, bool with_scores)
{
    sort_sources(algebra);
    if (algebra->type == TYPE_SET && algebra->operation != UNION) {
        reply_kept(algebra);
        return;
    }
    struct key home = {.store = algebra->sources->store};
    arena_ref root;
    if (!build(algebra, home, &root))
        return;
    struct reply *reply = &algebra->call->reply;
    struct collection result = collection_at(home.store, algebra->type, &root, 0);
    size_t count = collection_count(&result);
    enum cell_parts parts = cell_parts_with(reply, with_scores);
    if (algebra->type == TYPE_SET)
        reply_set(reply, count);
    else
        reply_cell_array(reply, count, parts);
    reply_cells(reply, &result, tree_gap(&result.tree, 0), RIGHT, count, parts);
    node_discard(&home.store->arena, root);
}
