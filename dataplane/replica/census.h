// Counts a store's keys by tenant and slot, and empties one tenant's slot in constant time.
//
// Each count has a generation bit, which new keys take. Flipping the bit makes the slot's keys
// void: lookups miss them at once, and a walk of the index removes them in slices.
#pragma once

#include "api/slot_set.h"
#include "store/store.h"

#define CENSUS_PAGE_SLOTS (ARENA_PAGE_SIZE / sizeof(uint64_t))

struct tally {
    uint32_t live;
    uint32_t voided : 31;
    uint32_t generation : 1;
};

// Starts zeroed, but for the first three fields.
struct census {
    struct store *store;
    unsigned first_slot;
    unsigned end_slot;
    struct tenant_set purged; // those with void keys
    unsigned purged_last;
    uint64_t purge_places[TENANT_MAX_COUNT];
    // Pages that the store has lent. A tenant takes them as its keys need them.
    struct tally *pages[TENANT_MAX_COUNT][SLOT_COUNT / CENSUS_PAGE_SLOTS];
};

// These five serve the store's observer.
unsigned census_enter(struct census *census, unsigned tenant, struct bytes name);
void census_leave(struct census *census, const struct key *key);
void census_reset(struct census *census, unsigned tenant);
bool census_is_void(const struct census *census, unsigned tenant, const struct entry *entry);
bool census_purge(struct census *census, bool must_pay);

size_t census_count(const struct census *census, unsigned tenant, const struct slot_set *slots);

// False while the slot has keys of both generations.
bool census_can_empty(const struct census *census, unsigned tenant, unsigned slot);
void census_empty(struct census *census, unsigned tenant, unsigned slot);
