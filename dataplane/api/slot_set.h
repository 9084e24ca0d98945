// A set of slots, one bit each. Starts zeroed.
#pragma once

#include "api/slot.h"

struct slot_set {
    uint64_t words[SLOT_COUNT / 64];
};

static inline bool slot_set_has(const struct slot_set *set, unsigned slot)
{
    return set->words[slot / 64] >> slot % 64 & 1;
}

static inline void slot_set_put(struct slot_set *set, unsigned slot, bool is_member)
{
    uint64_t bit = UINT64_C(1) << slot % 64;
    set->words[slot / 64] = is_member ? set->words[slot / 64] | bit : set->words[slot / 64] & ~bit;
}

// The first member from `slot` on, or SLOT_COUNT.
static inline unsigned slot_set_next(const struct slot_set *set, unsigned slot)
{
    for (; slot < SLOT_COUNT; slot = (slot / 64 + 1) * 64) {
        uint64_t rest = set->words[slot / 64] >> slot % 64;
        if (rest != 0)
            return slot + __builtin_ctzll(rest);
    }
    return SLOT_COUNT;
}
