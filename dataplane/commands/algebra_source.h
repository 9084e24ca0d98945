// An input of a union, intersection or difference: a set or sorted set, which may be missing.
#pragma once

#include <math.h>

#include "store/zset.h"

struct source {
    struct store *store;
    struct entry *entry; // NULL if the key is missing
    double weight;
    struct rope_place finger; // where the last name was sought
};

size_t source_size(const struct source *source);
// Whether it has outgrown the small encodings.
bool source_is_large(const struct source *source);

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

void source_walk_start(struct source_walk *walk, const struct source *source);
bool source_walk_next(struct source_walk *walk);

// Seeks the name that a walk is at. The source's finger has no leaf when that walk starts.
bool source_find(struct source *source, const struct source_walk *walk, double *score);

static inline double zero_if_nan(double score)
{
    return isnan(score) ? 0 : score;
}
