// Freeing in slices what no key leads to any more: large values, and whole keyspaces.
#pragma once

#include "store/store.h"

#define NODES_PER_SLICE 256

// Removes every key at once. Their memory no longer counts as the tenant's, and is freed in slices,
// or in constant time if no other keyspace has any. Takes longer unless store_can_flush.
void keyspace_flush(struct keyspace *keyspace);

static inline bool store_can_flush(const struct store *store)
{
    return store->flushed_set != UINT64_MAX;
}

// Each does one slice, and returns false if there was nothing to free.
bool store_collect(struct store *store);
bool store_free_flushed(struct store *store);

// The index, live or flushed, that points at a piece. `copy` is what compaction has made of it.
struct index *store_index_of_entry(struct store *store, uint64_t hash, const struct entry *entry,
                                   const struct entry *copy);
struct index *store_index_of_segment(struct store *store, const struct segment *segment,
                                     const struct segment *copy);
