// Tells whether a key has changed since a client began to watch it, in fixed memory.
// Two watched keys that share a slot also share their changes; no change is ever missed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WATCH_SLOTS 16384

struct watch_slot {
    uint64_t hash;
    uint32_t version;
    uint32_t watchers : 31;
    uint32_t shared : 1;
};

struct watch_table {
    uint64_t watchers;
    struct watch_slot slots[WATCH_SLOTS];
};

static inline uint32_t watch_version(const struct watch_table *table, uint64_t hash)
{
    return table->slots[hash % WATCH_SLOTS].version;
}

static inline void watch_add(struct watch_table *table, uint64_t hash)
{
    struct watch_slot *slot = &table->slots[hash % WATCH_SLOTS];
    slot->shared = slot->watchers > 0 && (slot->shared || slot->hash != hash);
    slot->hash = hash;
    slot->watchers++;
    table->watchers++;
}

static inline void watch_remove(struct watch_table *table, uint64_t hash)
{
    table->slots[hash % WATCH_SLOTS].watchers--;
    table->watchers--;
}

static inline void watch_note_change(struct watch_table *table, uint64_t hash)
{
    if (table->watchers == 0)
        return;
    struct watch_slot *slot = &table->slots[hash % WATCH_SLOTS];
    slot->version += slot->shared || slot->hash == hash;
}
