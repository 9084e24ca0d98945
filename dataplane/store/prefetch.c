#include "store/prefetch.h"

#include <sys/param.h>

#include "store/list.h"

// The hardware follows a longer value by itself.
#define VALUE_PREFETCH_LIMIT 512

// A list end that is being followed down to its block.
struct trail {
    const struct arena *arena;
    const struct node *node;
    enum side side;
    bool whole_block;
};

ALWAYS_INLINE void prefetch_range(const void *from, const void *to)
{
    for (const char *line = (const char *)from - (uintptr_t)from % CACHE_LINE;
         line < (const char *)to; line += CACHE_LINE)
        __builtin_prefetch(line);
}

// Returns how many trails it started.
ALWAYS_INLINE size_t follow_entry(const struct probe *probe, const struct entry *entry,
                                  struct trail *trails)
{
    if (!entry->rooted) {
        size_t length = entry_value_length(entry);
        if (length > CACHE_LINE / 2)
            prefetch_range(entry_value(entry),
                           entry_value(entry) + MIN(length, VALUE_PREFETCH_LIMIT));
        return 0;
    }
    const struct arena *arena = &probe->store->arena;
    const struct node *root = node_at(arena, *entry->root);
    __builtin_prefetch(root);
    __builtin_prefetch((const char *)root + CACHE_LINE);
    size_t count = 0;
    for (enum side side = LEFT; entry->type == TYPE_LIST && side <= RIGHT; side++) {
        if (probe->reach & (side == LEFT ? REACH_LEFT : REACH_RIGHT))
            trails[count++] = (struct trail){arena, root, side, probe->reach & REACH_PAGE};
    }
    return count;
}

// Returns whether the trail goes on.
ALWAYS_INLINE bool follow_node(struct trail *trail)
{
    if (trail->node->height > 0) {
        trail->node = node_at(trail->arena, rope_end_link(trail->node, trail->side));
        __builtin_prefetch(trail->node);
        return true;
    }
    const struct block *block = (const struct block *)trail->node;
    if (block->format == BLOCK_LARGE)
        return false;
    const char *start = (const char *)block + block->start / 8;
    const char *end = (const char *)block + block->end / 8;
    if (trail->whole_block) {
        prefetch_range(start, end);
    } else {
        const char *edge = trail->side == LEFT ? start : end;
        __builtin_prefetch(edge - 8);
        __builtin_prefetch(edge + 4);
    }
    return false;
}

void prefetch_keys(const struct probe *probes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(index_home(&probes[i].store->index, probes[i].hash));

    const struct entry *entries[PREFETCH_BATCH];
    for (size_t i = 0; i < count; i++) {
        entries[i] = index_guess(&probes[i].store->index, probes[i].hash);
        if (entries[i] != NULL) {
            __builtin_prefetch(entries[i]);
            __builtin_prefetch((const char *)entries[i] + CACHE_LINE - 12);
        }
    }

    struct trail trails[2 * PREFETCH_BATCH];
    size_t trail_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (entries[i] != NULL)
            trail_count += follow_entry(&probes[i], entries[i], trails + trail_count);
    }
    while (trail_count > 0) {
        size_t kept = 0;
        for (size_t i = 0; i < trail_count; i++) {
            struct trail trail = trails[i];
            if (follow_node(&trail))
                trails[kept++] = trail;
        }
        trail_count = kept;
    }
}
