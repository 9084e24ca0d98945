#include "store/tree.h"

// A leaf with less than this in use looks for a sibling to join.
#define SPARSE_SIZE (LEAF_MAX_SIZE / 3)
#define MERGED_SIZE (LEAF_MAX_SIZE * 7 / 8)
// A full leaf passes cells to a sibling with less than this in use, rather than split.
#define SPILL_SIZE (LEAF_MAX_SIZE * 2 / 3)

size_t tree_room(const struct arena *arena, arena_ref root, struct tree_load load)
{
    size_t height = root ? node_at(arena, root)->height : 0;
    size_t root_links = height > 0 ? node_at(arena, root)->links : 1;
    size_t leaves = root_links; // the most that the tree can have now
    for (size_t level = 1; level < height; level++)
        leaves *= INNER_FANOUT;
    // One cell makes two new leaves at most. Many make fewer: an old leaf can be halved only so
    // often, and after that each split needs new cells that fill a good part of a leaf.
    size_t bytes = load.cell_bytes + load.count * sizeof(leaf_slot);
    size_t new_leaves =
        1 + MIN(2 * load.count, 8 * MIN(load.count, leaves) + bytes / (LEAF_MAX_SIZE / 4));
    size_t new_inners = 1 + new_leaves / (INNER_FANOUT / 4);
    for (size_t level = 0, inners = 1; level < height; level++) {
        new_inners += MIN(new_leaves, 2 * inners);
        inners *= level == 0 ? root_links : INNER_FANOUT;
    }
    return new_leaves * LEAF_MAX_SIZE + new_inners * INNER_MAX_SIZE + load.blob_bytes;
}

static struct node *blob_of_value(struct arena *arena, struct value value)
{
    return value.blob ? node_tree_copy(arena, value.arena, value.blob)
                      : blob_create(arena, value.bytes);
}

static bool needs_blob(const struct tree_key *key, struct bytes value)
{
    return key->length + value.length > TREE_CELL_INLINE;
}

static struct cell cell_create(struct arena *arena, const struct tree_key *key, struct bytes value)
{
    struct cell cell = {.suffix = key->bytes, .suffix_length = key->length, .value = value.data};
    if (key->is_long)
        cell.name_blob = arena_ref_of(arena, blob_of_value(arena, key->name));
    if (needs_blob(key, value))
        cell.value_blob = arena_ref_of(arena, blob_create(arena, value));
    else
        cell.value_length = value.length;
    return cell;
}

static struct node *leaf_create(const struct tree *tree, size_t size, const struct leaf_plan *plan)
{
    struct node *leaf = node_create(tree->rope.arena, size);
    leaf->format = tree->tag;
    leaf_pack(leaf, arena_round(tree->rope.arena, ARENA_NODE, size), plan);
    node_adopt(tree->rope.arena, leaf, 0, leaf->links);
    return leaf;
}

// Only a lone leaf is ever smaller than LEAF_MAX_SIZE.
static struct node *resize_lone_leaf(const struct tree *tree, struct node *leaf, size_t size)
{
    struct arena *arena = tree->rope.arena;
    leaf = node_resize(arena, leaf, size, leaf_used_size(leaf));
    leaf_info(leaf)->size = arena_round(arena, ARENA_NODE, size);
    *tree->rope.root = arena_ref_of(arena, leaf);
    return leaf;
}

static void refill(const struct tree *tree, struct node *leaf, const struct leaf_plan *plan)
{
    rope_reweigh(&tree->rope, leaf, (int64_t)plan->count - leaf->weight);
    leaf_pack(leaf, leaf_info(leaf)->size, plan);
    node_adopt(tree->rope.arena, leaf, 0, leaf->links);
}

// Plans two leaves for all the cells, with up to `cut` in the first. False if two are too few.
static bool plan_pair(const struct cell *cells, size_t count, size_t cut, struct leaf_plan plans[2])
{
    plans[0] = leaf_plan(cells, cut);
    plans[1] = leaf_plan(cells + plans[0].count, count - plans[0].count);
    return plans[0].count + plans[1].count == count;
}

// The same, or else with as many in the first as it holds.
static bool plan_any_pair(const struct cell *cells, size_t count, size_t cut,
                          struct leaf_plan plans[2])
{
    return plan_pair(cells, count, cut, plans) || plan_pair(cells, count, count - 1, plans);
}

// `cells` has room on that side for those of another leaf.
static bool spill(const struct tree *tree, struct rope_place gap, enum side side,
                  struct cell *cells, size_t count)
{
    struct arena *arena = tree->rope.arena;
    if (gap.leaf->parent == tree->rope.owner)
        return false;
    struct node *parent = node_at(arena, gap.leaf->parent);
    size_t second = node_slot(parent, arena_ref_of(arena, gap.leaf)) + (side == RIGHT);
    if (second == 0 || second == parent->links)
        return false;
    struct node *pair[2] = {node_at(arena, parent->link[second - 1]),
                            node_at(arena, parent->link[second])};
    const struct node *sibling = pair[side];
    if (leaf_used_size(sibling) >= SPILL_SIZE || sibling->weight > LEAF_MAX_CELLS * 2 / 3)
        return false;

    // Keys that come in near the end are likely to go on rising, so they fill the left sibling, and
    // go to the right one only if a split would leave them a leaf to themselves.
    bool is_rising = gap.offset >= count * 3 / 4;
    struct leaf_plan plans[2];
    if (is_rising && side == RIGHT && plan_pair(cells, count, count / 2, plans))
        return false;
    struct leaf_copy copy;
    if (side == LEFT)
        cells -= sibling->weight;
    count += leaf_unpack(sibling, &copy, side == LEFT ? cells : cells + count);
    if (!plan_any_pair(cells, count, is_rising && side == LEFT ? count - 1 : count / 2, plans))
        return false;
    refill(tree, pair[LEFT], &plans[0]);
    refill(tree, pair[RIGHT], &plans[1]);
    inner_separate(arena, parent, second);
    return true;
}

// Makes three leaves at most: the cells before the new one fit in one, as do those after it.
static void split(const struct tree *tree, struct rope_place gap, const struct cell *cells,
                  size_t count)
{
    bool is_prepend = gap.offset == 0 && gap.leaf == rope_end(&tree->rope, LEFT);
    struct leaf_plan plans[2];
    plan_any_pair(cells, count, is_prepend ? 1 : count / 2, plans);
    refill(tree, gap.leaf, &plans[0]);
    struct node *second = leaf_create(tree, LEAF_MAX_SIZE, &plans[1]);
    inner_insert(&tree->rope, gap.leaf, second);
    size_t placed = plans[0].count + plans[1].count;
    if (placed < count) {
        struct leaf_plan rest = leaf_plan(cells + placed, count - placed);
        DEBUG_CHECK(placed + rest.count == count);
        inner_insert(&tree->rope, second, leaf_create(tree, LEAF_MAX_SIZE, &rest));
    }
}

static bool is_append(const struct tree *tree, struct rope_place gap)
{
    return gap.offset == gap.leaf->weight && gap.leaf == rope_end(&tree->rope, RIGHT);
}

// Leaves the last leaf as full as it is.
static void append_leaf(const struct tree *tree, struct node *last, const struct cell *cell)
{
    if (leaf_info(last)->size < LEAF_MAX_SIZE)
        last = resize_lone_leaf(tree, last, LEAF_MAX_SIZE);
    struct leaf_plan plan = leaf_plan(cell, 1);
    inner_insert(&tree->rope, last, leaf_create(tree, LEAF_MAX_SIZE, &plan));
}

// Unless the leaf `is_full`, it may only need another prefix or format.
static NEVER_INLINE void insert_by_packing(const struct tree *tree, struct rope_place gap,
                                           const struct cell *cell, bool is_full)
{
    struct leaf_copy copy;
    struct cell room[3 * LEAF_MAX_CELLS + 1];
    struct cell *cells = room + LEAF_MAX_CELLS;
    size_t count = leaf_unpack(gap.leaf, &copy, cells);
    memmove(cells + gap.offset + 1, cells + gap.offset, (count++ - gap.offset) * sizeof(*cells));
    cells[gap.offset] = *cell;

    struct leaf_plan plan = leaf_plan(cells, is_full ? 0 : count);
    size_t size = plan.count == count ? plan.size : LEAF_MAX_SIZE;
    if (size > leaf_info(gap.leaf)->size)
        gap.leaf = resize_lone_leaf(tree, gap.leaf, size);
    if (plan.count == count)
        refill(tree, gap.leaf, &plan);
    else if (is_append(tree, gap))
        append_leaf(tree, gap.leaf, cell);
    else if (!spill(tree, gap, LEFT, cells, count) && !spill(tree, gap, RIGHT, cells, count))
        split(tree, gap, cells, count);
}

void tree_insert(const struct tree *tree, struct rope_place gap, const struct tree_key *key,
                 struct bytes value)
{
    size_t size = gap.leaf == NULL || needs_blob(key, value)
                      ? SIZE_MAX
                      : leaf_size_with(gap.leaf, key, value.length);
    if (LIKELY(size <= LEAF_MAX_SIZE)) {
        if (size > leaf_info(gap.leaf)->size)
            gap.leaf = resize_lone_leaf(tree, gap.leaf, size);
        leaf_insert(gap.leaf, gap.offset, key, value);
        rope_reweigh(&tree->rope, gap.leaf, 1);
        return;
    }
    struct cell cell = cell_create(tree->rope.arena, key, value);
    if (gap.leaf == NULL) {
        struct leaf_plan plan = leaf_plan(&cell, 1);
        struct node *leaf = leaf_create(tree, plan.size, &plan);
        leaf->parent = tree->rope.owner;
        *tree->rope.root = arena_ref_of(tree->rope.arena, leaf);
    } else if (size != SIZE_MAX && gap.leaf->parent != tree->rope.owner && is_append(tree, gap)) {
        append_leaf(tree, gap.leaf, &cell);
    } else {
        insert_by_packing(tree, gap, &cell, size != SIZE_MAX);
    }
}

static NEVER_INLINE bool merge_leaves(const struct tree *tree, struct node *left,
                                      struct node *right)
{
    struct leaf_copy copies[2];
    struct cell cells[2 * LEAF_MAX_CELLS];
    size_t count = leaf_unpack(left, &copies[0], cells);
    count += leaf_unpack(right, &copies[1], cells + count);
    struct leaf_plan plan = leaf_plan(cells, count);
    if (plan.count < count)
        return false;
    refill(tree, left, &plan);
    inner_unlink(&tree->rope, right);
    arena_free(tree->rope.arena, right);
    return true;
}

static void merge_if_sparse(const struct tree *tree, const struct node *leaf)
{
    const struct arena *arena = tree->rope.arena;
    if (leaf->parent == tree->rope.owner || leaf_used_size(leaf) >= SPARSE_SIZE)
        return;
    const struct node *parent = node_at(arena, leaf->parent);
    size_t own = node_slot(parent, arena_ref_of(arena, leaf));
    for (size_t slot = MAX(own, 1); slot <= own + 1 && slot < parent->links; slot++) {
        struct node *left = node_at(arena, parent->link[slot - 1]);
        struct node *right = node_at(arena, parent->link[slot]);
        if (leaf_used_size(left) + leaf_used_size(right) <= MERGED_SIZE &&
            left->weight + right->weight <= LEAF_MAX_CELLS && merge_leaves(tree, left, right))
            return;
    }
}

void tree_replace(const struct tree *tree, struct rope_place place, const struct tree_key *key,
                  struct bytes value)
{
    struct arena *arena = tree->rope.arena;
    struct cell cell = tree_cell(place);
    if (cell.value_blob == 0 && cell.value_length == value.length) {
        copy_short((char *)cell.value, value.data, value.length);
    } else if (cell.value_blob != 0 && needs_blob(key, value)) {
        arena_ref *link = &place.leaf->link[node_slot(place.leaf, cell.value_blob)];
        node_discard(arena, cell.value_blob);
        node_attach(arena, place.leaf, link, blob_create(arena, value));
    } else {
        bool is_lone = place.leaf->parent == tree->rope.owner; // so it may move
        leaf_remove(arena, place.leaf, place.offset, 1);
        rope_reweigh(&tree->rope, place.leaf, -1);
        tree_insert(tree, place, key, value);
        if (!is_lone)
            merge_if_sparse(tree, place.leaf);
    }
}

// Removes up to `limit` cells from a place on: the largest subtree that starts there, or else a
// part of the leaf. Returns how many.
static size_t remove_some(const struct tree *tree, struct rope_place place, size_t limit)
{
    struct arena *arena = tree->rope.arena;
    struct node *node = place.leaf;
    size_t count = MIN(limit, node->weight - place.offset);
    if (count < node->weight) {
        leaf_remove(arena, node, place.offset, count);
        rope_reweigh(&tree->rope, node, -(int64_t)count);
        merge_if_sparse(tree, node);
        return count;
    }
    while (node->parent != tree->rope.owner) {
        struct node *parent = node_at(arena, node->parent);
        if (parent->link[0] != arena_ref_of(arena, node) || parent->weight > limit)
            break;
        node = parent;
    }
    count = node->weight;
    inner_unlink(&tree->rope, node);
    node_discard(arena, arena_ref_of(arena, node));
    return count;
}

void tree_remove(const struct tree *tree, struct rope_place place)
{
    remove_some(tree, place, 1);
}

void tree_remove_range(const struct tree *tree, size_t first, size_t count)
{
    while (count > 0)
        count -= remove_some(tree, rope_seek(&tree->rope, first), count);
}

void tree_shrink(const struct tree *tree)
{
    if (*tree->rope.root == 0)
        return;
    struct node *root = node_at(tree->rope.arena, *tree->rope.root);
    if (root->height == 0 && leaf_used_size(root) * 3 <= leaf_info(root)->size &&
        arena_reserve_more(tree->rope.arena, LEAF_MAX_SIZE))
        resize_lone_leaf(tree, root, leaf_used_size(root) * 3 / 2);
}
