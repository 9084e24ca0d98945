// Tells whether a key has changed since a client began to watch it, in fixed memory. Each keyspace
// has its own table. Two watched keys that share a slot also share their changes; none is missed.
#pragma once

#include "store/arena.h"

// For the default tenant. The others borrow a page while they watch anything.
#define WATCH_SLOTS 16384

struct watch_slot {
    uint64_t hash;
    uint32_t version;
    uint32_t watchers : 31;
    uint32_t shared : 1;
};

struct watch_table {
    struct watch_slot *slots;
    uint32_t watchers;
    uint32_t mask;
};

static inline uint32_t watch_version(const struct watch_table *table, uint64_t hash)
{
    return table->slots[hash & table->mask].version;
}

// What to reserve before watch_add.
static inline size_t watch_room(const struct watch_table *table)
{
    return table->slots == NULL ? ARENA_PAGE_SIZE : 0;
}

void watch_add(struct watch_table *table, struct arena *arena, uint64_t hash);
void watch_remove(struct watch_table *table, struct arena *arena, uint64_t hash);

static inline void watch_note_change(struct watch_table *table, uint64_t hash)
{
    if (table->watchers == 0)
        return;
    struct watch_slot *slot = &table->slots[hash & table->mask];
    slot->version += slot->shared || slot->hash == hash;
}
