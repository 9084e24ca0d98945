// Getting memory back: freeing discarded values, expiry, compaction and eviction.
// These functions move entries and nodes, so they run between commands.
#pragma once

#include "store/eviction.h"
#include "store/flush.h"

// Free pages beyond a reservation that a growing write must leave, so that writes which shrink a
// value still work in a full store that may not evict.
#define STORE_SHRINK_MARGIN ((size_t)256 << 10)

// Frees memory until `bytes` can be reserved, evicting the coldest keys if allowed. False if that
// cannot be done; it evicts nothing if the store is too small anyway. Tenants with quotas lose keys
// only while all else in the store is small.
bool store_make_room(struct store *store, size_t bytes, bool may_evict);
// The same for a write. One that is within its own quota may also take from others' quotas.
bool keyspace_make_room(struct keyspace *keyspace, size_t bytes, bool may_evict);
// Whether that would evict for so many bytes, rather than give up at once.
bool keyspace_could_fit(const struct keyspace *keyspace, size_t bytes);

// Whether store_maintain may find work though nothing is written here.
static inline bool store_has_chores(const struct store *store)
{
    return store->expiring_count > 0 || (store->limited_count > 0 && store->sibling_count > 1);
}

// One short slice of background work. In a full store it evicts as much as was written since the
// last call, so that writes reuse the freed pieces and seldom wait for store_make_room.
// Returns whether more work is ready.
bool store_maintain(struct store *store, bool may_evict);
