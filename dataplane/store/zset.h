// Sorted sets. The members are in a tree by score and name, which alone says what the set holds.
// A small set is searched from end to end. A large one also has an index from names to scores.
//
//   pair node: link[0] the members; link[1] the index; `weight` is the cursor of the sweep
//
// Removing a very large range drops whole subtrees of members, and leaves their cells in the index.
// While the index has more cells than the set has members, a lookup confirms what it finds there,
// and each write sweeps a few cells. Negative zero is stored as zero.
#pragma once

#include "store/collection.h"

// A number that sorts as the score does. The next one up is that of the next score up.
static inline uint64_t score_lead(double score)
{
    score += 0.0;
    uint64_t bits = load_u64(&score);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static inline double score_of_lead(uint64_t lead)
{
    double score;
    store_u64(&score, lead >> 63 ? lead & INT64_MAX : ~lead);
    return score;
}

static inline double cell_score(const struct cell *cell)
{
    return score_of_lead(cell_lead(cell));
}

// The set has a pair node.
static inline struct collection zset_index(const struct collection *zset)
{
    struct rope rope = {zset->tree.rope.arena, &zset->pair->link[1], zset->tree.rope.owner};
    return (struct collection){{rope, ENCODING_HASHED}, TYPE_HASH, zset->seed, NULL};
}

// As tree_ample_size, for the index of members that make this load.
static inline size_t zset_index_ample_size(struct tree_load members)
{
    // A cell has a hash and a score, where a member's has only the score.
    members.cell_bytes += members.count * sizeof(uint32_t);
    return tree_ample_size(members);
}

struct member {
    bool found;
    double score;
    struct lookup lookup; // in the index, if there is one
};

bool zset_find(const struct collection *zset, struct value name, struct member *member);
// Whether a cell of the index is that of a member, and its score.
bool zset_confirm(const struct collection *zset, const struct cell *cell, double *score);
// These two take a result of zset_find that is still fresh.
size_t zset_rank(const struct collection *zset, const struct member *member);
void zset_put(struct collection *zset, struct member *member, double score);

// To make a whole set: insert distinct names in an empty one, which may then be read in order, and
// finish it for any other use. `index` is a tree in ENCODING_HASHED of the same names and their
// scores, not attached, which the set takes over. It may be 0 for a set that needs none.
// Inserting is quickest in rising order.
void zset_insert(const struct collection *zset, struct value name, double score);
bool zset_needs_index(const struct collection *zset);
void zset_index_put(struct collection *index, struct value name, double score);
void zset_finish(struct collection *zset, arena_ref index);

bool zset_remove(const struct collection *zset, struct value name);
void zset_remove_range(const struct collection *zset, size_t first, size_t count);

// How many members score below a bound (LEFT), or not above it (RIGHT).
size_t zset_rank_of_score(const struct collection *zset, double score, enum side side);
// The same for a name, in a set that is not empty and whose names are in order.
size_t zset_rank_of_name(const struct collection *zset, struct bytes name, enum side side);

void zset_check(const struct collection *zset);
