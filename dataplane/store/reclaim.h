// Getting memory back: freeing discarded values, expiry, compaction and eviction.
// These functions move entries and nodes, so they run between commands.
#pragma once

#include "store/store.h"

// Free pages beyond a reservation that a growing write must leave, so that writes which shrink a
// value still work in a full store that may not evict.
#define STORE_SHRINK_MARGIN ((size_t)256 << 10)

// Spares a key, if it exists, from a store_make_room for `bytes`. Unpin all such keys before
// anything else uses the store.
void key_pin(const struct key *key, size_t bytes);
void key_unpin(const struct key *key);

// Frees memory until `bytes` can be reserved, evicting the coldest keys if allowed. False if that
// cannot be done; it evicts nothing if the store is too small anyway.
bool store_make_room(struct store *store, size_t bytes, bool may_evict);

// One short slice of background work. In a full store it evicts as much as was written since the
// last call, so that writes reuse the freed pieces and seldom wait for store_make_room.
// Returns whether more work is ready.
bool store_maintain(struct store *store, bool may_evict);
