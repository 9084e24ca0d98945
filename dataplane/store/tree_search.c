#include "store/tree.h"

#define ONWARD_STEPS 4

bool tree_seek(const struct tree *tree, const struct tree_key *key, struct rope_place *place)
{
    struct arena *arena = tree->rope.arena;
    if (*tree->rope.root == 0) {
        *place = (struct rope_place){0};
        return false;
    }
    struct node *node = node_at(arena, *tree->rope.root);
    for (unsigned height = node->height; height > 0; height--) {
        bool is_sure;
        size_t slot = inner_guess(node, key, &is_sure);
        if (UNLIKELY(!is_sure))
            slot = inner_settle(arena, node, key, slot);
        node = node_at(arena, node->link[slot]);
        tree_prefetch_node(node);
    }
    place->leaf = node;
    return leaf_search(arena, node, key, &place->offset);
}

bool tree_seek_onward(const struct tree *tree, const struct tree_key *key, struct rope_place *place)
{
    if (place->leaf == NULL)
        return tree_seek(tree, key, place);
    struct leaf_view view = leaf_view(place->leaf);
    if (tree_key_against_prefix(key, view.prefix, view.info.prefix_length) == 0) {
        for (size_t end = MIN(place->offset + ONWARD_STEPS, view.count); place->offset < end;
             place->offset++) {
            struct cell cell = leaf_cell(&view, place->offset);
            int order = tree_key_against_suffix(tree->rope.arena, key, &cell);
            if (order <= 0)
                return order == 0;
        }
    }
    return tree_seek(tree, key, place);
}

bool tree_is_below(const struct tree *tree, struct rope_place end, const struct tree_key *key)
{
    if (end.leaf == NULL)
        return true;
    struct leaf_view view = leaf_view(end.leaf);
    int order = tree_key_against_prefix(key, view.prefix, view.info.prefix_length);
    struct cell last = leaf_cell(&view, end.offset - 1);
    return order != 0 ? order > 0 : tree_key_against_suffix(tree->rope.arena, key, &last) > 0;
}

struct node *tree_next_leaf(const struct tree *tree, const struct node *leaf, enum side side)
{
    struct node *next = rope_neighbour(&tree->rope, leaf, side);
    if (next == NULL)
        return NULL;
    tree_prefetch_node(next);
    const struct node *after = rope_neighbour(&tree->rope, next, side);
    if (after != NULL)
        tree_prefetch_node(after);
    return next;
}

bool tree_seek_name(const struct tree *tree, const struct tree_key *key, size_t lead_length,
                    struct rope_place *place)
{
    *place = (struct rope_place){0};
    for (struct node *leaf = rope_end(&tree->rope, LEFT); leaf != NULL;
         leaf = tree_next_leaf(tree, leaf, RIGHT)) {
        *place = (struct rope_place){leaf, leaf->weight};
        if (!key->is_long && leaf_search_name(leaf, key, lead_length, &place->offset))
            return true;
    }
    return false;
}

size_t tree_rank(const struct tree *tree, struct rope_place place)
{
    const struct arena *arena = tree->rope.arena;
    size_t rank = place.offset;
    for (const struct node *node = place.leaf; node != NULL && node->parent != tree->rope.owner;) {
        arena_ref child = arena_ref_of(arena, node);
        node = node_at(arena, node->parent);
        for (size_t slot = 0; node->link[slot] != child; slot++)
            rank += rope_child_weights(node)[slot];
    }
    return rank;
}

struct rope_place tree_gap(const struct tree *tree, size_t rank)
{
    if (rank < tree_count(tree))
        return rope_seek(&tree->rope, rank);
    struct node *last = rope_end(&tree->rope, RIGHT);
    return (struct rope_place){last, last ? last->weight : 0};
}

struct rope_place tree_bound(const struct tree *tree, const struct tree_key *key, enum side side)
{
    struct rope_place place;
    if (tree_seek(tree, key, &place) && side == RIGHT)
        place.offset++;
    return place;
}

size_t tree_count_until(const struct tree *tree, struct rope_place gap, enum side side,
                        const struct tree_key *last, size_t limit)
{
    size_t count = 0;
    while (gap.leaf != NULL) {
        uint32_t edge = side == RIGHT ? gap.leaf->weight : 0;
        uint32_t stop = edge;
        if (last != NULL && leaf_search(tree->rope.arena, gap.leaf, last, &stop) && side == RIGHT)
            stop++;
        count += side == RIGHT ? stop - gap.offset : gap.offset - stop;
        if (stop != edge || count >= limit)
            break;
        gap.leaf = tree_next_leaf(tree, gap.leaf, side);
        gap.offset = side == LEFT && gap.leaf != NULL ? gap.leaf->weight : 0;
    }
    return MIN(count, limit);
}
