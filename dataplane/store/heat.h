// How much a key deserves to stay: the tick of the store's clock until which it counts as recent.
//
// A write makes that the present. Each read adds a quarter of a turnover of the cache, up to four
// turnovers ahead. So keys that are read often outlast a flood of new ones, and fade once unread.
// The clock wraps, and a key that is never evicted may look warm again for an eighth of the time.
#pragma once

#include <sys/param.h>

#include "store/entry.h"

#define HEAT_TICKS_PER_TURNOVER 32
#define HEAT_PER_READ (HEAT_TICKS_PER_TURNOVER / 4U)
#define HEAT_MAX_LEAD (HEAT_TICKS_PER_TURNOVER * 4U)

// 0 for the hottest key, and HEAT_MAX_LEAD for one that was just written.
static inline unsigned heat_coldness(const struct entry *entry, unsigned clock)
{
    return (clock + HEAT_MAX_LEAD - entry->heat) % (1U << ENTRY_HEAT_BITS);
}

static inline void heat_raise(struct entry *entry, unsigned clock, unsigned ticks)
{
    unsigned coldness = heat_coldness(entry, clock);
    unsigned raised = MAX(MIN(coldness, HEAT_MAX_LEAD), ticks) - ticks;
    if (raised != coldness) // an unchanged entry's cache line stays clean
        entry->heat = clock + HEAT_MAX_LEAD - raised;
}
