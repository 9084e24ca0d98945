#include "commands/algebra.h"

#include "store/zset_sort.h"

// The scratch memory holds the sources, and then a bit for each member that tells if it is kept.
#define SOURCES_SIZE (ALGEBRA_MAX_KEYS * sizeof(struct source))
#define VERDICT_BITS ((CALL_SCRATCH_SIZE - SOURCES_SIZE) * 8)
// A member is sought in each of this many sources, rather than in a union that is built for it.
#define FEW_SOURCES 8
// The most that a reply adds to a name of under 10,000 bytes, and that a score takes there.
#define BULK_FRAME 9
#define SCORE_REPLY 32

bool algebra_start(struct algebra *algebra, struct call *call, enum value_type type,
                   enum operation operation, size_t first, size_t count)
{
    *algebra = (struct algebra){call,          type,          operation,
                                AGGREGATE_SUM, call->scratch, .source_count = count};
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

static double combine(enum aggregate aggregate, double total, double score)
{
    if (aggregate == AGGREGATE_SUM)
        return zero_if_nan(total + score);
    return (aggregate == AGGREGATE_MIN ? score < total : score > total) ? score : total;
}

static void start_walk(const struct algebra *algebra, size_t index, struct source_walk *walk)
{
    for (size_t i = index + 1; i < algebra->source_count; i++)
        algebra->sources[i].finger.leaf = NULL;
    source_walk_start(walk, &algebra->sources[index]);
}

// Whether a member of a union is also in one of the next few sources.
static bool recurs(struct algebra *algebra, size_t index, const struct source_walk *walk)
{
    for (size_t i = index + 1; i < MIN(algebra->source_count, index + FEW_SOURCES); i++) {
        double score;
        if (source_find(&algebra->sources[i], walk, &score))
            return true;
    }
    return false;
}

// Whether a member of that source is in all later ones, for an intersection, or else in none of
// them. Sets its score.
static bool keeps(struct algebra *algebra, size_t index, struct source_walk *walk)
{
    if (algebra->excluded != 0) {
        struct collection excluded =
            collection_at(algebra->draft.store, TYPE_SET, &algebra->excluded, 0);
        struct lookup lookup;
        return !collection_find(&excluded, walk->name, &lookup);
    }
    for (size_t i = index + 1; i < algebra->source_count; i++) {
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
static bool gather(struct algebra *algebra, struct collection *names,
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
    // A new total takes the place of the old one.
    if (!lookup.found &&
        !draft_reserve_put(&algebra->draft, names, walk->name.bytes.length, sizeof(double)))
        return false;
    double score = walk->score;
    if (names->type == TYPE_SET) {
        if (!lookup.found)
            collection_put(names, &lookup, BYTES(""));
        return true;
    }
    if (lookup.found) {
        double total;
        memcpy(&total, tree_cell(lookup.place).value, sizeof(total));
        score = combine(algebra->aggregate, total, score);
    }
    score += 0.0;
    collection_put(names, &lookup, (struct bytes){(const char *)&score, sizeof(score)});
    return true;
}

// Like the others that fill something, false if the call has to return.
static bool fill_union(struct algebra *algebra, size_t first, struct collection *names)
{
    for (size_t i = first; i < algebra->source_count; i++) {
        struct source_walk walk;
        struct rope_place finger = {0};
        for (source_walk_start(&walk, &algebra->sources[i]); source_walk_next(&walk);) {
            if (!gather(algebra, names, &walk, i == first, &finger))
                return false;
        }
    }
    return true;
}

static bool fill_names(struct algebra *algebra, struct collection *names)
{
    if (algebra->operation == UNION)
        return fill_union(algebra, 0, names);
    struct source_walk walk;
    struct rope_place finger = {0};
    for (start_walk(algebra, 0, &walk); source_walk_next(&walk);) {
        if (keeps(algebra, 0, &walk) && !gather(algebra, names, &walk, true, &finger))
            return false;
    }
    return true;
}

static bool insert_member(struct draft *draft, const struct collection *zset, struct value name,
                          double score)
{
    if (!draft_reserve_member(draft, name.bytes.length))
        return false;
    zset_insert(zset, name, score);
    return true;
}

// Where scores have to be totalled by name, or an index will be needed, this gathers them by name
// first, in a tree that can serve as the index.
static bool fill_zset(struct algebra *algebra, const struct collection *zset, bool wants_index)
{
    if (algebra->operation != UNION && !wants_index) {
        struct source_walk walk;
        for (start_walk(algebra, 0, &walk); source_walk_next(&walk);) {
            if (keeps(algebra, 0, &walk) &&
                !insert_member(&algebra->draft, zset, walk.name, walk.score))
                return false;
        }
        return true;
    }
    struct collection totals = draft_hashed(&algebra->draft, TYPE_HASH, &algebra->totals);
    if (!fill_names(algebra, &totals))
        return false;
    struct zset_sort sort;
    for (zset_sort_start(&sort, &totals); zset_sort_next(&sort);) {
        if (!insert_member(&algebra->draft, zset, sort.name, sort.score))
            return false;
    }
    return true;
}

static bool is_large_union(const struct algebra *algebra)
{
    for (size_t i = 0; algebra->operation == UNION && i < algebra->source_count; i++) {
        if (source_is_large(&algebra->sources[i]))
            return true;
    }
    return false;
}

// Makes the result in the draft.
static bool build(struct algebra *algebra, enum outcome outcome)
{
    struct collection result = draft_collection(&algebra->draft, algebra->type);
    if (algebra->type == TYPE_SET) {
        if (is_large_union(algebra))
            result.tree.tag = ENCODING_HASHED;
        return fill_names(algebra, &result);
    }
    if (outcome != OUTCOME_STORE)
        return fill_zset(algebra, &result, false);
    const struct source *first = algebra->sources;
    if (!fill_zset(algebra, &result,
                   source_is_large(first) || source_size(first) > SMALL_MAX_MEMBERS))
        return false;
    zset_finish(&result, algebra->totals);
    algebra->totals = 0;
    return true;
}

// Whether seeking each member of a difference in each source would take much longer than reading
// them all.
static bool wants_excluded(const struct algebra *algebra)
{
    if (algebra->operation != DIFFERENCE || algebra->source_count <= FEW_SOURCES)
        return false;
    size_t total = 0;
    for (size_t i = 0; i < algebra->source_count; i++)
        total += source_size(&algebra->sources[i]);
    return source_size(algebra->sources) * algebra->source_count > FEW_SOURCES * total;
}

// What has to be built goes in the store of `home`. False if the call has to return.
static bool prepare(struct algebra *algebra, const struct key *home)
{
    sort_sources(algebra);
    algebra->draft = draft_start(algebra->call, home);
    if (!wants_excluded(algebra))
        return true;
    struct collection excluded = draft_hashed(&algebra->draft, TYPE_SET, &algebra->excluded);
    if (!fill_union(algebra, 1, &excluded))
        return false;
    if (algebra->excluded == 0) // the others are all missing
        algebra->source_count = 1;
    return true;
}

// What the members of a result, and those that a difference takes away, would put in each tree.
struct extent {
    struct tree_load names;
    struct tree_load excluded;
    size_t reply_bytes;
};

// It errs only upward: a union of many may count a member twice, and a difference from many keeps
// all.
static struct extent measure(struct algebra *algebra, size_t score_bytes)
{
    struct extent extent = {0};
    bool excludes = wants_excluded(algebra);
    for (size_t i = 0; i < (excludes ? algebra->source_count : contributing_count(algebra)); i++) {
        struct source_walk walk;
        for (start_walk(algebra, i, &walk); source_walk_next(&walk);) {
            size_t length = walk.name.bytes.length;
            if (excludes && i > 0) {
                tree_load_add(&extent.excluded, length, 0);
            } else if (algebra->operation == UNION ? !recurs(algebra, i, &walk)
                                                   : excludes || keeps(algebra, i, &walk)) {
                tree_load_add(&extent.names, length, 0);
                extent.reply_bytes += length + BULK_FRAME + score_bytes;
            }
        }
    }
    return extent;
}

// A reply that is written straight from the sources.
static bool needs_no_result(const struct algebra *algebra)
{
    return algebra->type == TYPE_SET &&
           (algebra->operation != UNION ||
            (algebra->source_count <= FEW_SOURCES && is_large_union(algebra)));
}

// After a run that fell short, and whose trees are gone.
static void forecast(struct algebra *algebra, enum outcome outcome, bool with_scores)
{
    bool has_result = outcome == OUTCOME_STORE || !needs_no_result(algebra);
    if (!has_result && !wants_excluded(algebra))
        return;
    struct extent extent = measure(algebra, with_scores ? SCORE_REPLY : 0);
    size_t bytes = tree_ample_size(extent.excluded) + has_result * tree_ample_size(extent.names);
    if (algebra->type == TYPE_ZSET && (outcome == OUTCOME_STORE || algebra->operation == UNION))
        bytes += zset_index_ample_size(extent.names);
    draft_forecast(&algebra->draft, bytes, outcome == OUTCOME_REPLY ? extent.reply_bytes : 0);
}

static void discard_trees(struct algebra *algebra)
{
    struct arena *arena = &algebra->draft.store->arena;
    node_discard(arena, algebra->draft.root);
    node_discard(arena, algebra->totals);
    node_discard(arena, algebra->excluded);
    algebra->excluded = 0;
}

void algebra_store(struct algebra *algebra)
{
    struct key key = call_key(algebra->call, 1, KEY_WRITE);
    bool is_built = prepare(algebra, &key) && build(algebra, OUTCOME_STORE);
    struct draft result = algebra->draft;
    if (is_built)
        algebra->draft.root = 0;
    // First, so that they do not count against the quota.
    discard_trees(algebra);
    if (is_built)
        draft_store(&result, &key, algebra->type);
    else if (draft_may_cost_keys(&algebra->draft))
        forecast(algebra, OUTCOME_STORE, false);
}

static uint8_t *verdicts_of(const struct algebra *algebra)
{
    return (uint8_t *)algebra->call->scratch + SOURCES_SIZE;
}

static size_t count_kept(struct algebra *algebra, size_t limit)
{
    uint8_t *verdicts = verdicts_of(algebra);
    size_t count = 0;
    for (size_t i = 0, rank = 0; i < contributing_count(algebra); i++) {
        struct source_walk walk;
        for (start_walk(algebra, i, &walk); count < limit && source_walk_next(&walk); rank++) {
            bool is_kept = keeps(algebra, i, &walk);
            if (rank < VERDICT_BITS)
                verdicts[rank / 8] = (rank % 8 ? verdicts[rank / 8] : 0) | is_kept << rank % 8;
            count += is_kept;
        }
    }
    return count;
}

void algebra_count(struct algebra *algebra, size_t limit)
{
    sort_sources(algebra);
    reply_integer(&algebra->call->reply, (int64_t)count_kept(algebra, limit ? limit : SIZE_MAX));
}

// The members that are kept have no duplicates, so a reply that needs no sorting takes no memory.
static void reply_kept(struct algebra *algebra)
{
    struct reply *reply = &algebra->call->reply;
    const uint8_t *verdicts = verdicts_of(algebra);
    size_t left = count_kept(algebra, SIZE_MAX);
    reply_set(reply, left);
    for (size_t i = 0, rank = 0; left > 0; i++) {
        struct source_walk walk;
        for (start_walk(algebra, i, &walk); left > 0 && source_walk_next(&walk); rank++) {
            if (rank < VERDICT_BITS ? verdicts[rank / 8] >> rank % 8 & 1
                                    : keeps(algebra, i, &walk)) {
                reply_value(reply, walk.name);
                left--;
            }
        }
    }
}

static void reply_result(struct algebra *algebra, bool with_scores)
{
    if (needs_no_result(algebra)) {
        reply_kept(algebra);
        return;
    }
    if (!build(algebra, OUTCOME_REPLY))
        return;
    struct reply *reply = &algebra->call->reply;
    struct collection result = draft_collection(&algebra->draft, algebra->type);
    size_t count = collection_count(&result);
    enum cell_parts parts = cell_parts_with(reply, with_scores);
    if (algebra->type == TYPE_SET)
        reply_set(reply, count);
    else
        reply_cell_array(reply, count, parts);
    reply_cells(reply, &result, tree_gap(&result.tree, 0), RIGHT, count, parts);
}

void algebra_reply(struct algebra *algebra, bool with_scores)
{
    if (prepare(algebra, &(struct key){.store = algebra->sources->store}))
        reply_result(algebra, with_scores);
    discard_trees(algebra);
    if (draft_may_cost_keys(&algebra->draft))
        forecast(algebra, OUTCOME_REPLY, with_scores);
}
