// A tenant's memory quota, which holds for the sum of its keyspaces in all of a node's stores.
//
// A store adds that sum up again after each small share of the quota is written there. Over it, the
// tenant's coldest keys go, whichever store has them: a store that finds its own keys warmer than a
// sibling's leaves the work to that one's background slices, and lets the write through.
#pragma once

#include "store/store.h"

void keyspace_set_quota(struct keyspace *keyspace, uint64_t limit);
// In all stores. Any thread may ask.
size_t quota_used(const struct keyspace *keyspace);

bool quota_review(struct keyspace *keyspace, size_t growth);

// Whether a write that adds about `growth` bytes can go ahead without quota_make_room.
static inline bool quota_allows(struct keyspace *keyspace, size_t growth)
{
    return keyspace->quota.limit == 0 ||
           counter_read(&keyspace->account.allocated_bytes) + growth <
               keyspace->quota.next_review ||
           quota_review(keyspace, growth);
}

// Whether the tenant will be within its quota once `leaving` bytes have gone. Evicts nothing.
bool quota_holds(struct keyspace *keyspace, size_t leaving);
// Evicts the tenant's own keys, if allowed, for one such write. False if it must be refused.
// With `replaces`, the write may well take the place of the pinned keys.
bool quota_make_room(struct keyspace *keyspace, size_t growth, bool replaces, bool may_evict);
// One slice of eviction for tenants that are over. Returns whether more is ready.
bool quotas_maintain(struct store *store);
