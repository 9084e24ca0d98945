// A B+tree of keys and values of any length, with subtree counts. No node is over 512 bytes.
// Search, insertion and removal, by key or by rank, are O(log n), and so is removing a range.
// Removal never allocates. Any change spoils every place and cell that was read before it.
//
// Insertion goes by place, so a user that never seeks by key may keep cells in any order.
#pragma once

#include "store/tree_inner.h"

struct tree {
    struct rope rope;
    uint8_t tag; // for the first leaf: see tree_node_tag
};

static inline size_t tree_count(const struct tree *tree)
{
    return rope_weight(&tree->rope);
}

static inline struct cell tree_cell(struct rope_place place)
{
    struct leaf_view view = leaf_view(place.leaf);
    return leaf_cell(&view, place.offset);
}

// Asks for all of a node that is not a root. Searching it then waits for memory only once.
ALWAYS_INLINE void tree_prefetch_node(const struct node *node)
{
    for (size_t offset = 0; offset < LEAF_MAX_SIZE; offset += CACHE_LINE)
        __builtin_prefetch((const char *)node + offset);
}

// Finds the key's cell, or else the gap where it belongs, which may be at the end of a leaf.
// In an empty tree the leaf is NULL.
bool tree_seek(const struct tree *tree, const struct tree_key *key, struct rope_place *place);
// The same, and quicker for a key just after the last. `place` is the result for a key that is not
// above this one, or has no leaf.
bool tree_seek_onward(const struct tree *tree, const struct tree_key *key,
                      struct rope_place *place);
// Whether every cell is below the key. `end` is the last gap.
bool tree_is_below(const struct tree *tree, struct rope_place end, const struct tree_key *key);
// Looks at each cell for the key's name, whatever its lead, and else gives the gap at the end.
// No key in the tree is long, and no value is in a blob.
bool tree_seek_name(const struct tree *tree, const struct tree_key *key, size_t lead_length,
                    struct rope_place *place);
// The number of cells before a place.
size_t tree_rank(const struct tree *tree, struct rope_place place);

// The gap before the cell of that rank, which may be the count.
struct rope_place tree_gap(const struct tree *tree, size_t rank);
// The gap before the first cell that is not below the key (LEFT), or is above it (RIGHT).
struct rope_place tree_bound(const struct tree *tree, const struct tree_key *key, enum side side);
// How many cells lie on that side of a gap, as far as `last` (NULL: the end) and including it.
// Counts no further than `limit`, and reads only the leaves of those cells.
size_t tree_count_until(const struct tree *tree, struct rope_place gap, enum side side,
                        const struct tree_key *last, size_t limit);

// Reads cells, going away from a gap.
struct tree_walk {
    const struct tree *tree;
    struct rope_place gap;
    struct leaf_view view;
};

struct node *tree_next_leaf(const struct tree *tree, const struct node *leaf, enum side side);

// The tree is not empty.
ALWAYS_INLINE struct tree_walk tree_walk_from(const struct tree *tree, struct rope_place gap)
{
    return (struct tree_walk){tree, gap, leaf_view(gap.leaf)};
}

// There is a cell on that side.
ALWAYS_INLINE struct cell tree_walk_next(struct tree_walk *walk, enum side side)
{
    if (UNLIKELY(walk->gap.offset == (side == RIGHT ? walk->view.count : 0))) {
        walk->gap.leaf = tree_next_leaf(walk->tree, walk->gap.leaf, side);
        walk->view = leaf_view(walk->gap.leaf);
        walk->gap.offset = side == RIGHT ? 0 : walk->view.count;
    }
    return leaf_cell(&walk->view, side == RIGHT ? walk->gap.offset++ : --walk->gap.offset);
}

// What a write may add to a tree. Starts zeroed.
struct tree_load {
    size_t count;
    size_t cell_bytes;
    size_t blob_bytes;
};

// Counts a cell, whatever the length of its lead.
static inline void tree_load_add(struct tree_load *load, size_t name_length, size_t value_length)
{
    size_t key_length = sizeof(uint64_t) + name_length;
    load->count++;
    load->cell_bytes += MIN(key_length + value_length, TREE_CELL_INLINE);
    if (key_length > TREE_KEY_INLINE)
        load->blob_bytes += blob_room(name_length);
    if (MIN(key_length, TREE_KEY_INLINE) + value_length > TREE_CELL_INLINE)
        load->blob_bytes += blob_room(value_length);
}

static inline struct tree_load tree_load_of(size_t name_length, size_t value_length)
{
    struct tree_load load = {0};
    tree_load_add(&load, name_length, value_length);
    return load;
}

// What to reserve to insert or replace that load in the tree under `root`, which may be 0.
size_t tree_room(const struct arena *arena, arena_ref root, struct tree_load load);

// What a new tree of that load takes in practice, with a quarter to spare. Its leaves are over two
// thirds full, where tree_room must allow for a quarter.
static inline size_t tree_ample_size(struct tree_load load)
{
    return 2 * (load.cell_bytes + load.count * sizeof(leaf_slot)) + load.blob_bytes / 4 * 5;
}

// Neither the key nor the value may point into this tree.
void tree_insert(const struct tree *tree, struct rope_place gap, const struct tree_key *key,
                 struct bytes value);
// `key` is that of the cell.
void tree_replace(const struct tree *tree, struct rope_place place, const struct tree_key *key,
                  struct bytes value);
void tree_remove(const struct tree *tree, struct rope_place place);
void tree_remove_range(const struct tree *tree, size_t first, size_t count);
// Moves a lone leaf that is mostly empty to a smaller piece, if memory allows.
void tree_shrink(const struct tree *tree);

// Aborts unless the counts and sizes agree and, if it `is_sorted`, the keys and separators too.
void tree_check(const struct tree *tree, bool is_sorted);
