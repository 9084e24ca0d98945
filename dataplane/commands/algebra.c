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
        algebra->sources[i] = (struct source){key.store, key.entry, .weight = 1};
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

// The tree in which a source's names are sought.
static struct collection names_of(const struct collection *collection)
{
    return collection->pair ? zset_index(collection) : *collection;
}

// False for a cell that is left over in an index.
static bool read_score(const struct collection *collection, const struct cell *cell, double *score)
{
    if (collection->pair != NULL)
        return zset_confirm(collection, cell, score);
    *score = collection->type == TYPE_ZSET ? cell_score(cell) : 1;
    return true;
}

// Reads the members of a source. Large sources all have the order of one hash, so a name that is
// read from one lies just after the last in each of the others.
struct source_walk {
    struct collection collection;
    struct collection names;
    struct tree_walk cells;
    double weight;
    size_t left;
    bool is_hashed; // so `key` is the name's key in any tree of ENCODING_HASHED
    struct value name;
    double score; // weighted
    struct tree_key key;
};

static void source_walk_start(struct source_walk *walk, const struct algebra *algebra, size_t index)
{
    for (size_t i = 1; index == 0 && i < algebra->source_count; i++)
        algebra->sources[i].finger.leaf = NULL;
    const struct source *source = &algebra->sources[index];
    walk->left = 0;
    if (source->entry == NULL)
        return;
    walk->collection = source_collection(source);
    walk->names = names_of(&walk->collection);
    walk->cells = tree_walk_from(&walk->names.tree, tree_gap(&walk->names.tree, 0));
    walk->weight = source->weight;
    walk->left = collection_count(&walk->names);
    walk->is_hashed = walk->names.tree.tag == ENCODING_HASHED;
}

static double zero_if_nan(double score)
{
    return isnan(score) ? 0 : score;
}

static bool source_walk_next(struct source_walk *walk)
{
    while (walk->left > 0) {
        walk->left--;
        struct cell cell = tree_walk_next(&walk->cells, RIGHT);
        if (read_score(&walk->collection, &cell, &walk->score)) {
            walk->name = collection_name(&walk->names, &cell, &walk->key);
            walk->score = zero_if_nan(walk->weight * walk->score);
            return true;
        }
    }
    return false;
}

static double combine(enum aggregate aggregate, double total, double score)
{
    if (aggregate == AGGREGATE_SUM)
        return zero_if_nan(total + score);
    return (aggregate == AGGREGATE_MIN ? score < total : score > total) ? score : total;
}

static bool source_find(struct source *source, const struct source_walk *walk, double *score)
{
    if (source->entry == NULL)
        return false;
    struct collection collection = source_collection(source);
    struct collection names = names_of(&collection);
    if (walk->is_hashed && names.tree.tag == ENCODING_HASHED) {
        if (!tree_seek_onward(&names.tree, &walk->key, &source->finger))
            return false;
    } else {
        struct lookup lookup;
        if (!collection_find(&names, walk->name, &lookup))
            return false;
        source->finger = lookup.place;
    }
    struct cell cell = tree_cell(source->finger);
    return read_score(&collection, &cell, score);
}

// Whether an intersection or a difference keeps this member of its first source. Sets its score.
static bool keeps(const struct algebra *algebra, struct source_walk *walk)
{
    for (size_t i = 1; i < algebra->source_count; i++) {
        double score = 0;
        bool found = source_find(&algebra->sources[i], walk, &score);
        if (found != (algebra->operation == INTERSECTION))
            return false;
        if (found)
            walk->score =
                combine(algebra->aggregate, walk->score, algebra->sources[i].weight * score);
    }
    return true;
}

// The sources whose members may be in the result.
static size_t contributing_count(const struct algebra *algebra)
{
    return algebra->operation == UNION ? algebra->source_count : 1;
}

// Puts a member in a set, or in a hash of scores. The members of the first source are all new.
static void gather(const struct algebra *algebra, struct collection *names,
                   const struct source_walk *walk, bool is_first, struct rope_place *finger)
{
    struct lookup lookup;
    if (walk->is_hashed && names->tree.tag == ENCODING_HASHED) {
        lookup.key = walk->key;
        if (is_first)
            *finger = tree_gap(&names->tree, collection_count(names));
        lookup.found = !is_first && tree_seek_onward(&names->tree, &walk->key, finger);
        lookup.place = *finger;
        if (!lookup.found)
            finger->leaf = NULL;
    } else {
        collection_find(names, walk->name, &lookup);
    }
    double score = walk->score;
    if (algebra->type == TYPE_SET) {
        if (!lookup.found)
            collection_put(names, &lookup, BYTES(""));
        return;
    }
    if (lookup.found) {
        double total;
        memcpy(&total, tree_cell(lookup.place).value, sizeof(total));
        score = combine(algebra->aggregate, total, score);
    }
    score += 0.0;
    collection_put(names, &lookup, (struct bytes){(const char *)&score, sizeof(score)});
}

static void fill_set(const struct algebra *algebra, struct collection *set)
{
    for (size_t i = 0; i < contributing_count(algebra); i++) {
        struct source_walk walk;
        struct rope_place finger = {0};
        for (source_walk_start(&walk, algebra, i); source_walk_next(&walk);) {
            if (algebra->operation == UNION || keeps(algebra, &walk))
                gather(algebra, set, &walk, i == 0, &finger);
        }
    }
}

// Where scores have to be totalled by name, or an index will be needed, this gathers them by name
// first. It returns that tree, which can serve as the index, or else 0.
static arena_ref fill_zset(const struct algebra *algebra, struct store *store,
                           const struct collection *zset, bool wants_index)
{
    if (algebra->operation != UNION && !wants_index) {
        struct source_walk walk;
        for (source_walk_start(&walk, algebra, 0); source_walk_next(&walk);) {
            if (keeps(algebra, &walk))
                zset_insert(zset, walk.name, walk.score);
        }
        return 0;
    }
    arena_ref root = 0;
    struct collection totals = collection_at(store, TYPE_HASH, &root, 0);
    totals.tree.tag = ENCODING_HASHED;
    fill_set(algebra, &totals);
    if (root == 0)
        return 0;
    struct tree_walk walk = tree_walk_from(&totals.tree, tree_gap(&totals.tree, 0));
    for (size_t left = collection_count(&totals); left > 0; left--) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        double score;
        memcpy(&score, cell.value, sizeof(score));
        zset_insert(zset, collection_name(&totals, &cell, &room), score);
    }
    return root;
}

// Makes the result in the store of `home`, not attached. False if the call has to return.
static bool build(const struct algebra *algebra, struct key home, enum outcome outcome,
                  arena_ref *root)
{
    struct tree_load load = {0};
    bool has_hashed = false;
    for (size_t i = 0; i < contributing_count(algebra); i++) {
        if (algebra->sources[i].entry == NULL)
            continue;
        struct collection source = source_collection(&algebra->sources[i]);
        load_add_names(&load, &source, tree_gap(&source.tree, 0), collection_count(&source));
        has_hashed |= source.tree.tag == ENCODING_HASHED;
    }
    home.entry = NULL;
    if (load.count > 0 && !collection_key_reserve(algebra->call, &home, algebra->type, load))
        return false;

    *root = 0;
    struct collection result = collection_at(home.store, algebra->type, root, 0);
    if (algebra->type == TYPE_SET) {
        if (algebra->operation == UNION && has_hashed)
            result.tree.tag = ENCODING_HASHED;
        fill_set(algebra, &result);
    } else if (outcome == OUTCOME_STORE) {
        zset_finish(&result,
                    fill_zset(algebra, home.store, &result, load.count > SMALL_MAX_MEMBERS));
    } else {
        node_discard(&home.store->arena, fill_zset(algebra, home.store, &result, false));
    }
    return true;
}

void algebra_store(struct algebra *algebra)
{
    sort_sources(algebra);
    struct key key = call_key(algebra->call, 1, KEY_WRITE);
    arena_ref root;
    if (build(algebra, key, OUTCOME_STORE, &root))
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
    source_walk_start(&walk, algebra, 0);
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
    size_t left = count_kept(algebra, SIZE_MAX);
    reply_set(reply, left);
    struct source_walk walk;
    source_walk_start(&walk, algebra, 0);
    for (size_t rank = 0; left > 0 && source_walk_next(&walk); rank++) {
        if (rank < VERDICT_BITS ? verdicts[rank / 8] >> rank % 8 & 1 : keeps(algebra, &walk)) {
            reply_value(reply, walk.name);
            left--;
        }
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
    if (!build(algebra, home, OUTCOME_REPLY, &root))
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
