// Warms the cache for a batch of keys. Each step of each key's path (bucket, entry, root, end
// block, packed bits) is asked for in one pass and read in the next, so the misses overlap.
#pragma once

#include "store/store.h"

// What a command will read of a list or a collection. Strings need no hint.
enum reach {
    REACH_LEFT = 1 << 0,
    REACH_RIGHT = 1 << 1,
    REACH_PAGE = 1 << 2, // the whole block at that end; in a collection, the next leaf too
    REACH_TRIM = 1 << 3, // what it takes to trim either end
};

struct probe {
    const struct keyspace *keyspace;
    uint64_t hash;
    unsigned reach;
    const struct bytes *name; // the field or member that it will seek, or NULL
    struct guess guess;       // the result
};

#define PREFETCH_BATCH 32

// A probe that goes below the entry counts twice, so that a batch stays within the first-level TLB.
static inline unsigned prefetch_cost(unsigned reach)
{
    return reach != 0 ? 2 : 1;
}

// `count` is PREFETCH_BATCH at most.
void prefetch_keys(struct probe *probes, size_t count);
