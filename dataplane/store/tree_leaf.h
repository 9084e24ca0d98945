// A leaf of a B+tree: cells in order, with the bytes that start all their keys stored once.
//
//   header (12) link[links] info (6) prefix [slot[count + 1]] cells
//
// A cell is its key's suffix and then its value. Where all cells have one shape, as in a time
// series, there are no slots. Otherwise a slot has the cell's offset (9 bits) and the length of its
// suffix (7 bits). A cell with blobs starts with that length and the numbers of its two links.
#pragma once

#include "store/tree_cell.h"

#define LEAF_MAX_SIZE 512
#define LEAF_MAX_CELLS 200
#define LEAF_MIXED UINT8_MAX
#define SLOT_OFFSET_BITS 9
#define SLOT_LINKED 127
#define LINKED_CELL_HEADER 3

typedef uint16_t leaf_slot __attribute__((aligned(1)));

struct leaf_info {
    uint16_t size;
    uint8_t prefix_length;
    uint8_t suffix_width; // or LEAF_MIXED
    uint8_t cell_width;
    uint8_t unused;
};

// A leaf's parts, found once for many reads.
struct leaf_view {
    const arena_ref *link;
    char *prefix;
    leaf_slot *slots; // NULL if there are none
    char *cells;
    unsigned count;
    struct leaf_info info;
};

static inline struct leaf_info *leaf_info(const struct node *leaf)
{
    return (struct leaf_info *)&leaf->link[leaf->links];
}

ALWAYS_INLINE struct leaf_view leaf_view(const struct node *leaf)
{
    struct leaf_info *info = leaf_info(leaf);
    struct leaf_view view = {leaf->link, (char *)(info + 1), .count = leaf->weight, .info = *info};
    view.cells = view.prefix + info->prefix_length;
    if (info->suffix_width == LEAF_MIXED) {
        view.slots = (leaf_slot *)view.cells;
        view.cells += (view.count + 1) * sizeof(leaf_slot);
    }
    return view;
}

// `index` may be the count, for the end of the last cell.
ALWAYS_INLINE size_t leaf_offset(const struct leaf_view *view, size_t index)
{
    return view->slots ? view->slots[index] % (1U << SLOT_OFFSET_BITS)
                       : index * view->info.cell_width;
}

ALWAYS_INLINE struct cell leaf_cell(const struct leaf_view *view, size_t index)
{
    const char *start = view->cells + leaf_offset(view, index);
    struct cell cell = {
        .prefix = view->prefix,
        .prefix_length = view->info.prefix_length,
        .suffix = start,
        .suffix_length =
            view->slots ? view->slots[index] >> SLOT_OFFSET_BITS : view->info.suffix_width,
    };
    if (UNLIKELY(cell.suffix_length == SLOT_LINKED)) {
        const uint8_t *header = (const uint8_t *)start;
        cell.suffix += LINKED_CELL_HEADER;
        cell.suffix_length = header[0];
        cell.name_blob = header[1] ? view->link[header[1] - 1] : 0;
        cell.value_blob = header[2] ? view->link[header[2] - 1] : 0;
    }
    cell.value = cell.suffix + cell.suffix_length;
    cell.value_length = view->cells + leaf_offset(view, index + 1) - cell.value;
    return cell;
}

static inline size_t leaf_used_size(const struct node *leaf)
{
    struct leaf_view view = leaf_view(leaf);
    return view.cells + leaf_offset(&view, view.count) - (const char *)leaf;
}

// Finds the first cell that is not below the key, or the count. True if it is the key's.
bool leaf_search(struct arena *arena, const struct node *leaf, const struct tree_key *key,
                 uint32_t *index);
// Looks at each cell for the key's name, whatever its lead. No key here is long.
bool leaf_search_name(const struct node *leaf, const struct tree_key *key, size_t lead_length,
                      uint32_t *index);

// The size that the leaf needs to take the key with `value_length` inline bytes, by leaf_insert.
// SIZE_MAX if it would have to be packed anew.
size_t leaf_size_with(const struct node *leaf, const struct tree_key *key, size_t value_length);
void leaf_insert(struct node *leaf, size_t index, const struct tree_key *key, struct bytes value);
// Discards the cells' blobs too.
void leaf_remove(struct arena *arena, struct node *leaf, size_t first, size_t count);

// A copy of a leaf, for its cells to point into while the leaf is rewritten.
struct leaf_copy {
    _Alignas(struct node) char bytes[LEAF_MAX_SIZE];
};

// Returns the count.
size_t leaf_unpack(const struct node *leaf, struct leaf_copy *copy, struct cell *cells);

// The tightest way to pack a run of cells. Any part of a run packs no larger than the whole.
struct leaf_plan {
    const struct cell *cells;
    size_t count;
    size_t size;
    size_t prefix_length;
    size_t links;
    bool is_uniform;
};

// Plans for as many of the cells, from the first on, as one leaf holds: at least one.
struct leaf_plan leaf_plan(const struct cell *cells, size_t count);
// Rewrites a leaf whose piece has `size` bytes. The caller points the blobs at it.
void leaf_pack(struct node *leaf, size_t size, const struct leaf_plan *plan);
