#include "store/id_selection.h"

#include <sys/param.h>

static void keep_nothing(struct id_selection *selection)
{
    selection->least = INT64_MAX;
    selection->most = INT64_MIN;
}

struct id_selection id_selection_start(int64_t *memory, size_t wanted)
{
    struct id_selection selection = {memory, 0, wanted, INT64_MIN, INT64_MAX};
    if (wanted == 0)
        keep_nothing(&selection);
    return selection;
}

void id_selection_keep_below(struct id_selection *selection, int64_t bound)
{
    if (bound == INT64_MIN)
        keep_nothing(selection);
    else
        selection->most = MIN(selection->most, bound - 1);
}

void id_selection_keep_above(struct id_selection *selection, int64_t bound)
{
    if (bound == INT64_MAX)
        keep_nothing(selection);
    else
        selection->least = MAX(selection->least, bound + 1);
}

// Sorts descending and drops repeats. Insertion suits a timeline, which is nearly in order.
static size_t sort_distinct(int64_t *ids, size_t count)
{
    size_t sorted = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t id = ids[i];
        size_t at = sorted;
        while (at > 0 && ids[at - 1] < id)
            at--;
        if (at > 0 && ids[at - 1] == id)
            continue;
        if (at < sorted)
            memmove(ids + at + 1, ids + at, (sorted - at) * sizeof(*ids));
        ids[at] = id;
        sorted++;
    }
    return sorted;
}

// Merges from the back, in place, so that IDs above all the new ones do not move.
static void merge(struct id_selection *selection, const int64_t *fresh, size_t count)
{
    int64_t *ids = selection->ids;
    size_t kept = selection->count;
    size_t end = kept + count;
    size_t at = end;
    while (count > 0) {
        if (kept > 0 && ids[kept - 1] <= fresh[count - 1]) {
            count -= ids[kept - 1] == fresh[count - 1];
            ids[--at] = ids[--kept];
        } else {
            ids[--at] = fresh[--count];
        }
    }
    // Each repeat has left a gap.
    memmove(ids + kept, ids + at, (end - at) * sizeof(*ids));
    selection->count = MIN(kept + end - at, selection->wanted);
    if (selection->count == selection->wanted)
        id_selection_keep_above(selection, ids[selection->count - 1]);
}

static void add_ids(struct id_selection *selection, const int64_t *ids, size_t count)
{
    int64_t fresh[BLOCK_MAX_ELEMENTS];
    size_t found = 0;
    bool ascending = ids[0] < ids[count - 1];
    for (size_t i = 0; i < count; i++) {
        fresh[found] = ids[ascending ? count - 1 - i : i];
        found += fresh[found] >= selection->least && fresh[found] <= selection->most;
    }
    if (found > 0)
        merge(selection, fresh, sort_distinct(fresh, found));
}

static bool add_block(struct id_selection *selection, const struct block *block)
{
    int64_t ids[BLOCK_MAX_ELEMENTS];
    CHECK(block->count > 0);
    if (block->format == BLOCK_LARGE)
        return false;
    if (block->format == BLOCK_IDS) {
        const struct id_block *id_block = (const struct id_block *)block;
        if (!id_block_may_hold(id_block, selection->least, selection->most))
            return true;
        id_block_read(id_block, 0, block->count, ids);
    } else {
        struct element elements[BLOCK_MAX_ELEMENTS];
        text_block_read(block, 0, block->count, elements);
        for (size_t i = 0; i < block->count; i++) {
            if (!decimal_parse((struct bytes){elements[i].data, elements[i].length}, &ids[i]))
                return false;
        }
    }
    add_ids(selection, ids, block->count);
    return true;
}

static bool add_under(struct id_selection *selection, const struct arena *arena,
                      const struct node *node, enum side from)
{
    if (node->height == 0)
        return add_block(selection, (const struct block *)node);
    for (unsigned i = 0; i < node->links; i++)
        __builtin_prefetch(node_at(arena, node->link[i]));
    for (unsigned i = 0; i < node->links; i++) {
        arena_ref child = node->link[from == LEFT ? i : node->links - 1 - i];
        if (!add_under(selection, arena, node_at(arena, child), from))
            return false;
    }
    return true;
}

bool id_selection_add_list(struct id_selection *selection, const struct rope *list)
{
    // Starting at the newer end raises the lower bound soonest.
    const struct id_block *left = (const struct id_block *)rope_end(list, LEFT);
    const struct id_block *right = (const struct id_block *)rope_end(list, RIGHT);
    bool right_is_newer = left->block.format == BLOCK_IDS && right->block.format == BLOCK_IDS &&
                          right->ends[RIGHT] > left->ends[LEFT];
    return add_under(selection, list->arena, node_at(list->arena, *list->root),
                     right_is_newer ? RIGHT : LEFT);
}
