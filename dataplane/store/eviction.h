// Which keys go: the coldest of a sample of one keyspace, and in a full store, whose.
#pragma once

#include "store/store.h"

// Spares a key, if it exists, while room is made for `bytes`. Such keys are of one keyspace. Unpin
// them all before anything else uses the store.
void key_pin(const struct key *key, size_t bytes);
void key_unpin(const struct key *key);

// Removes a key that has expired, or evicts one.
void keyspace_drop(struct keyspace *keyspace, struct entry *entry);

enum eviction {
    EVICTION_GOES_ON,
    EVICTION_TOO_WARM,
    EVICTION_NO_KEYS,
};

// Evicts the coldest few of the next keys, and stops once `bytes` are freed. Spares those whose
// heat_coldness is under `least_coldness`.
enum eviction keyspace_evict(struct keyspace *keyspace, size_t bytes, unsigned least_coldness);

// What tenants with a quota hold. In a full store, they lose keys last.
size_t store_claimed_bytes(const struct store *store);
// Whether the next to lose keys has no quota, and enough keys for a whole sample.
bool store_has_spare_keys(struct store *store);
// One keyspace_evict for a full store: from the largest keyspace without a quota, or failing that,
// if `may_take_claimed`, from the one that has used most of its quota. False if none has a key.
bool store_evict(struct store *store, size_t bytes, bool may_take_claimed);
