// How much a key deserves to stay: the tick of the store's clock until which it counts as recent.
//
// A write makes that the present. A key's first read adds a quarter of a turnover of the cache, and
// each later one three turnovers, up to six ahead. So keys that are asked for again outlast a
// flood of new ones, and fade once unread, while a key that was read once does not crowd out those
// whose reader is still to come. A miss just before the key was written counts as its first read,
// and as a later one if it was evicted lately: see ghosts.h. Any other new key starts with a grace,
// in which it counts as the hottest until it is read.
// The clock wraps, and a key that is never evicted may look warm again for a fifth of the time.
#pragma once

#include <sys/param.h>

#include "store/entry.h"

#define HEAT_TICKS_PER_TURNOVER 16
#define HEAT_GRACE (HEAT_TICKS_PER_TURNOVER / 4U)
#define HEAT_FIRST_READ (HEAT_TICKS_PER_TURNOVER / 4U)
#define HEAT_LATER_READ (HEAT_TICKS_PER_TURNOVER * 3U)
#define HEAT_MAX_LEAD (HEAT_TICKS_PER_TURNOVER * 6U)
#define HEAT_MISS_SLOTS 16384

// A few bits of each key that was missed lately.
struct recent_misses {
    uint8_t tags[HEAT_MISS_SLOTS];
};

static inline uint8_t heat_tag(uint64_t hash)
{
    return hash / HEAT_MISS_SLOTS | 1;
}

static inline void heat_note_miss(struct recent_misses *misses, uint64_t hash)
{
    misses->tags[hash % HEAT_MISS_SLOTS] = heat_tag(hash);
}

static inline bool heat_was_missed(const struct recent_misses *misses, uint64_t hash)
{
    return misses->tags[hash % HEAT_MISS_SLOTS] == heat_tag(hash);
}

// 0 for the hottest key, and HEAT_MAX_LEAD for one that was just written.
static inline unsigned heat_coldness(const struct entry *entry, unsigned clock)
{
    return (clock + HEAT_MAX_LEAD - entry->heat) % (1U << ENTRY_HEAT_BITS);
}

// Nothing but its grace puts an unread key ahead of the clock, so later writes do not renew that.
static inline bool heat_is_in_grace(const struct entry *entry, unsigned clock)
{
    return !entry->was_read && HEAT_MAX_LEAD - 1 - heat_coldness(entry, clock) < HEAT_GRACE;
}

// Takes away up to `ticks` of what reads have earned.
static inline void heat_lower(struct entry *entry, unsigned clock, unsigned ticks)
{
    unsigned coldness = heat_coldness(entry, clock);
    if (entry->was_read && coldness < HEAT_MAX_LEAD)
        entry->heat -= MIN(HEAT_MAX_LEAD - coldness, ticks);
}

static inline void heat_raise(struct entry *entry, unsigned clock, bool is_read)
{
    unsigned ticks = !is_read ? 0 : entry->was_read ? HEAT_LATER_READ : HEAT_FIRST_READ;
    unsigned coldness = heat_coldness(entry, clock);
    unsigned raised = MAX(MIN(coldness, HEAT_MAX_LEAD), ticks) - ticks;
    if (raised != coldness) { // an unchanged entry's cache line stays clean
        entry->heat = clock + HEAT_MAX_LEAD - raised;
        entry->was_read |= is_read;
    }
}
