// Reads one of a sorted set's two trees in the order of the other, a batch at a time. Filling a
// tree in its own order is about twice as fast, since each cell is then an append.
#pragma once

#include "store/zset.h"

#define ZSET_SORT_BATCH 2048

struct sorted_cell {
    uint64_t lead; // in the other tree
    arena_ref leaf;
    uint32_t offset;
};

struct zset_sort {
    const struct collection *from;
    struct tree_walk walk;
    size_t unread;
    struct sorted_cell *next;
    struct sorted_cell *end;
    struct sorted_cell batches[2][ZSET_SORT_BATCH];

    // The member that was read last.
    struct value name;
    double score;
    struct tree_key room;
};

// `from` is a tree of members, or an index with no stale cells. It must not change meanwhile.
void zset_sort_start(struct zset_sort *sort, const struct collection *from);
bool zset_sort_next(struct zset_sort *sort);
