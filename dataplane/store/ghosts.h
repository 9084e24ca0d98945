// What is remembered of evicted keys that had been read, to tell which of them were wanted after
// all.
//
// A ghost is one byte: some bits of the key's hash, plus the turnover in which it went. So ghosts
// expire with no sweep. A newer one overwrites an older, and one stranger in 64 passes for a ghost.
#pragma once

#include "store/heat.h"

#define GHOST_SHARE 256 // of a store's bytes, one in this many
#define GHOST_TURNOVERS 4

struct ghosts {
    uint8_t *marks;
    size_t count;
};

// In hash order, which is that of eviction's hand.
static inline uint8_t *ghost_place(const struct ghosts *ghosts, uint64_t hash)
{
    return &ghosts->marks[(hash >> 32) * ghosts->count >> 32];
}

static inline uint8_t ghost_mark(uint64_t hash, unsigned clock)
{
    return hash + clock / HEAT_TICKS_PER_TURNOVER;
}

static inline void ghosts_add(const struct ghosts *ghosts, uint64_t hash, unsigned clock)
{
    *ghost_place(ghosts, hash) = ghost_mark(hash, clock);
}

static inline bool ghosts_have(const struct ghosts *ghosts, uint64_t hash, unsigned clock)
{
    return (uint8_t)(ghost_mark(hash, clock) - *ghost_place(ghosts, hash)) < GHOST_TURNOVERS;
}
