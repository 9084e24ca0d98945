#include "store/watch.h"

#include <string.h>

#define PAGE_MASK_OF_SLOTS (ARENA_PAGE_SIZE / sizeof(struct watch_slot) - 1)

void watch_add(struct watch_table *table, struct arena *arena, uint64_t hash)
{
    if (table->slots == NULL) {
        table->slots = memset(arena_lend_page(arena), 0, ARENA_PAGE_SIZE);
        table->mask = PAGE_MASK_OF_SLOTS;
    }
    struct watch_slot *slot = &table->slots[hash & table->mask];
    slot->shared = slot->watchers > 0 && (slot->shared || slot->hash != hash);
    slot->hash = hash;
    slot->watchers++;
    table->watchers++;
}

void watch_remove(struct watch_table *table, struct arena *arena, uint64_t hash)
{
    table->slots[hash & table->mask].watchers--;
    if (--table->watchers == 0 && table->mask == PAGE_MASK_OF_SLOTS) {
        arena_return_page(arena, table->slots);
        table->slots = NULL;
    }
}
