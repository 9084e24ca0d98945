#include "store/prefetch.h"

#include <sys/param.h>

#include "store/list.h"
#include "store/prefetch_tree.h"

// The hardware follows a longer value by itself.
#define VALUE_PREFETCH_LIMIT 512
#define USUAL_KEY_END 27

// A list whose ends are being followed down to their blocks.
struct trail {
    const struct arena *arena;
    const struct node *ends[2]; // NULL if not wanted, or done
    unsigned reach;
};

ALWAYS_INLINE void prefetch_range(const void *from, const void *to)
{
    for (const char *line = (const char *)from - (uintptr_t)from % CACHE_LINE;
         line < (const char *)to; line += CACHE_LINE)
        __builtin_prefetch(line);
}

// True if it started the trail.
ALWAYS_INLINE bool follow_entry(const struct probe *probe, const struct entry *entry,
                                struct trail *trail)
{
    if (!entry->rooted) {
        const char *end = entry_value(entry) + MIN(entry_value_length(entry), VALUE_PREFETCH_LIMIT);
        __builtin_prefetch(end - 1);
        if (end - (const char *)entry > CACHE_LINE)
            prefetch_range((const char *)entry + CACHE_LINE, end);
        return false;
    }
    const struct arena *arena = probe->keyspace->index.arena;
    const struct node *root = node_at(arena, *entry->root);
    __builtin_prefetch(root);
    __builtin_prefetch((const char *)root + CACHE_LINE);
    if (entry->type != TYPE_LIST)
        return false;
    trail->arena = arena;
    trail->reach = probe->reach;
    trail->ends[LEFT] = probe->reach & (REACH_LEFT | REACH_TRIM) ? root : NULL;
    trail->ends[RIGHT] = probe->reach & (REACH_RIGHT | REACH_TRIM) ? root : NULL;
    return true;
}

ALWAYS_INLINE void prefetch_block_end(const struct block *block, enum side side, unsigned reach)
{
    if (block->format == BLOCK_LARGE)
        return;
    const char *start = (const char *)block + block->start / 8;
    const char *end = (const char *)block + block->end / 8;
    const char *edge = side == LEFT ? start : end;
    unsigned hidden = block->format == BLOCK_IDS ? block->hidden[side] : 0;
    if (reach & REACH_PAGE) {
        prefetch_range(start, end);
    } else if (reach & (side == LEFT ? REACH_LEFT : REACH_RIGHT) || block->format == BLOCK_MIXED ||
               hidden == ID_BLOCK_MAX_HIDDEN) {
        __builtin_prefetch(edge - 8);
        __builtin_prefetch(edge + 4);
        if (hidden > 0)
            __builtin_prefetch(side == LEFT ? edge - CACHE_LINE : edge + CACHE_LINE - 4);
    }
}

// Returns whether that end has further to go.
ALWAYS_INLINE bool follow_end(struct trail *trail, enum side side)
{
    const struct node *node = trail->ends[side];
    if (node == NULL)
        return false;
    if (node->height > 0) {
        trail->ends[side] = node = node_at(trail->arena, rope_end_link(node, side));
        __builtin_prefetch(node);
        return true;
    }
    prefetch_block_end((const struct block *)node, side, trail->reach);
    trail->ends[side] = NULL;
    return false;
}

void prefetch_keys(struct probe *probes, size_t count)
{
    const struct bucket *homes[PREFETCH_BATCH];
    for (size_t i = 0; i < count; i++) {
        homes[i] = index_home(&probes[i].keyspace->index, probes[i].hash);
        __builtin_prefetch(homes[i]);
    }

    for (size_t i = 0; i < count; i++) {
        const struct index *index = &probes[i].keyspace->index;
        struct entry *entry = index_guess(index, homes[i], probes[i].hash);
        probes[i].guess = (struct guess){entry, index->version};
        if (entry != NULL) {
            __builtin_prefetch(entry);
            __builtin_prefetch((const char *)entry + USUAL_KEY_END);
        }
    }

    struct trail trails[PREFETCH_BATCH];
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
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (struct trail *trail = trails; trail < trails + trail_count; trail++) {
            goes_on |= follow_end(trail, LEFT);
            goes_on |= follow_end(trail, RIGHT);
        }
    }
}
