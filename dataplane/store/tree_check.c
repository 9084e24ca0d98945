#include "store/tree.h"

static void check_leaf(const struct tree *tree, const struct node *leaf)
{
    size_t size = leaf_info(leaf)->size;
    CHECK(leaf->weight > 0 && leaf->weight <= LEAF_MAX_CELLS && leaf_used_size(leaf) <= size);
    CHECK(size == arena_class_of(tree->rope.arena, leaf)->size);
    CHECK(size == LEAF_MAX_SIZE || leaf->parent == tree->rope.owner);
    size_t links = 0;
    for (uint32_t i = 0; i < leaf->weight; i++) {
        struct cell cell = tree_cell((struct rope_place){(struct node *)leaf, i});
        CHECK(cell_key_length(&cell) <= TREE_KEY_INLINE);
        CHECK(cell_key_length(&cell) + cell.value_length <= TREE_CELL_INLINE);
        CHECK(cell.name_blob == 0 || cell.name_blob == leaf->link[links++]);
        CHECK(cell.value_blob == 0 || cell.value_blob == leaf->link[links++]);
    }
    CHECK(links == leaf->links);
}

static void check_node(const struct tree *tree, const struct node *node)
{
    CHECK(tree_node_tag(node) == tree->tag);
    if (node->height == 0) {
        check_leaf(tree, node);
        return;
    }
    bool is_root = node->parent == tree->rope.owner;
    CHECK(node->links > is_root && node->links <= node->format);
    CHECK(is_root || node->format == INNER_FANOUT);
    size_t weight = 0;
    for (size_t i = 0; i < node->links; i++) {
        const struct node *child = node_at(tree->rope.arena, node->link[i]);
        CHECK(child->height + 1 == node->height && child->weight == rope_child_weights(node)[i]);
        check_node(tree, child);
        weight += child->weight;
    }
    CHECK(weight == node->weight);
}

// The separators are right if the keys on both sides of each are found where they are.
static void check_order(const struct tree *tree)
{
    struct arena *arena = tree->rope.arena;
    struct tree_walk walk = tree_walk_from(tree, tree_gap(tree, 0));
    struct tree_key key;
    for (size_t rank = 0; rank < tree_count(tree); rank++) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        CHECK(rank == 0 || tree_key_compare(arena, &key, &cell) < 0);
        cell_key(arena, &cell, 0, &key);
        if (walk.gap.offset == 1 || walk.gap.offset == walk.view.count) {
            struct rope_place place;
            CHECK(tree_seek(tree, &key, &place) && tree_rank(tree, place) == rank);
        }
    }
}

void tree_check(const struct tree *tree, bool is_sorted)
{
    if (*tree->rope.root == 0)
        return;
    node_tree_check(tree->rope.arena, *tree->rope.root, tree->rope.owner);
    check_node(tree, node_at(tree->rope.arena, *tree->rope.root));
    if (is_sorted)
        check_order(tree);
}
