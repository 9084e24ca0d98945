#include "store/prefetch.h"

#include <sys/param.h>

#include "store/list.h"
#include "store/prefetch_tree.h"

// The hardware follows a longer value by itself.
#define VALUE_PREFETCH_LIMIT 512
#define USUAL_KEY_END 27

// A list end that is being followed down to its block.
struct trail {
    const struct arena *arena;
    const struct node *node;
    enum side side;
    unsigned reach;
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
        const char *end = entry_value(entry) + MIN(entry_value_length(entry), VALUE_PREFETCH_LIMIT);
        __builtin_prefetch(end - 1);
        if (end - (const char *)entry > CACHE_LINE)
            prefetch_range((const char *)entry + CACHE_LINE, end);
        return 0;
    }
    const struct arena *arena = probe->keyspace->index.arena;
    const struct node *root = node_at(arena, *entry->root);
    __builtin_prefetch(root);
    __builtin_prefetch((const char *)root + CACHE_LINE);
    size_t count = 0;
    if (entry->type == TYPE_LIST && probe->reach & (REACH_LEFT | REACH_TRIM))
        trails[count++] = (struct trail){arena, root, LEFT, probe->reach & ~REACH_RIGHT};
    if (entry->type == TYPE_LIST && probe->reach & (REACH_RIGHT | REACH_TRIM))
        trails[count++] = (struct trail){arena, root, RIGHT, probe->reach & ~REACH_LEFT};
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
    const char *edge = trail->side == LEFT ? start : end;
    unsigned hidden = block->format == BLOCK_IDS ? block->hidden[trail->side] : 0;
    if (trail->reach & REACH_PAGE) {
        prefetch_range(start, end);
    } else if (trail->reach != REACH_TRIM || block->format == BLOCK_MIXED ||
               hidden == ID_BLOCK_MAX_HIDDEN) {
        __builtin_prefetch(edge - 8);
        __builtin_prefetch(edge + 4);
        if (hidden > 0)
            __builtin_prefetch(trail->side == LEFT ? edge - CACHE_LINE : edge + CACHE_LINE - 4);
    }
    return false;
}

void prefetch_keys(struct probe *probes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(index_home(&probes[i].keyspace->index, probes[i].hash));

    for (size_t i = 0; i < count; i++) {
        const struct index *index = &probes[i].keyspace->index;
        struct entry *entry = index_guess(index, probes[i].hash);
        probes[i].guess = (struct guess){entry, index->version};
        if (entry != NULL) {
            __builtin_prefetch(entry);
            __builtin_prefetch((const char *)entry + USUAL_KEY_END);
        }
    }

    struct trail trails[2 * PREFETCH_BATCH];
    size_t trail_count = 0;
    struct descent descents[PREFETCH_BATCH];
    size_t descent_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = probes[i].guess.entry;
        if (entry == NULL)
            continue;
        trail_count += follow_entry(&probes[i], entry, trails + trail_count);
        if (entry->type >= TYPE_HASH && probes[i].reach != 0) {
            descents[descent_count].probe = &probes[i];
            descents[descent_count++].node = node_at(probes[i].keyspace->index.arena, *entry->root);
        }
    }
    if (descent_count > 0)
        prefetch_trees(descents, descent_count);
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
