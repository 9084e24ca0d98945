// A sequence of leaves under a B+tree of their weights, which finds a position in O(log n). Lists
// and long strings are ropes. What a leaf holds is its user's business; a lone leaf is the root.
//
//   inner node: header (12) link[capacity] weight[capacity]; `format` is the capacity
#pragma once

#include "store/entry.h"
#include "store/node.h"

#define ROPE_FANOUT 62
#define ROPE_INNER_SIZE 512
// The most that one new leaf can cost in inner nodes: a split at each level.
#define ROPE_INSERT_ROOM (8 * (size_t)ROPE_INNER_SIZE)

enum side {
    LEFT,
    RIGHT,
};

static inline enum side side_opposite(enum side side)
{
    return side == LEFT ? RIGHT : LEFT;
}

struct rope {
    struct arena *arena;
    arena_ref *root; // 0 when the rope is empty
    arena_ref owner; // the root's parent
};

struct rope_place {
    struct node *leaf;
    uint32_t offset;
};

static inline struct rope rope_of_entry(struct arena *arena, struct entry *entry)
{
    return (struct rope){arena, entry->root, arena_ref_of(arena, entry)};
}

static inline uint32_t rope_weight(const struct rope *rope)
{
    return *rope->root ? node_at(rope->arena, *rope->root)->weight : 0;
}

static inline uint32_t *rope_child_weights(const struct node *inner)
{
    return (uint32_t *)&inner->link[inner->format];
}

static inline arena_ref rope_end_link(const struct node *inner, enum side side)
{
    return inner->link[side == LEFT ? 0 : inner->links - 1];
}

// The first or last leaf under `top`.
static inline struct node *rope_end_under(const struct arena *arena, arena_ref top, enum side side)
{
    struct node *node = node_at(arena, top);
    while (node->height > 0)
        node = node_at(arena, rope_end_link(node, side));
    return node;
}

// NULL if the rope is empty.
static inline struct node *rope_end(const struct rope *rope, enum side side)
{
    return *rope->root ? rope_end_under(rope->arena, *rope->root, side) : NULL;
}

// Tells the nodes above `node` that its weight has changed by `change`.
static inline void rope_reweigh(const struct rope *rope, const struct node *node, int64_t change)
{
    while (node->parent != rope->owner) {
        struct node *parent = node_at(rope->arena, node->parent);
        rope_child_weights(parent)[node_slot(parent, arena_ref_of(rope->arena, node))] += change;
        parent->weight += change;
        node = parent;
    }
}

// The leaf at one end of a rope that is not empty, and where its parent keeps its weight.
struct rope_tip {
    struct node *leaf;
    struct node *parent; // NULL for a lone leaf
    uint32_t *weight;
};

ALWAYS_INLINE struct rope_tip rope_tip(const struct arena *arena, struct node *root, enum side side)
{
    struct rope_tip tip = {root, NULL, NULL};
    for (unsigned height = root->height; height > 0; height--) {
        unsigned slot = side == LEFT ? 0 : tip.leaf->links - 1;
        tip = (struct rope_tip){node_at(arena, tip.leaf->link[slot]), tip.leaf,
                                &rope_child_weights(tip.leaf)[slot]};
    }
    return tip;
}

// As rope_reweigh, with no search in a rope of one or two levels.
ALWAYS_INLINE void rope_reweigh_tip(const struct rope *rope, struct rope_tip tip, int64_t change)
{
    if (tip.parent == NULL)
        return;
    *tip.weight += change;
    tip.parent->weight += change;
    rope_reweigh(rope, tip.parent, change);
}

// `position` is below the rope's weight.
struct rope_place rope_seek(const struct rope *rope, uint32_t position);
// The next leaf on that side, or NULL.
struct node *rope_neighbour(const struct rope *rope, const struct node *leaf, enum side side);

// Puts `leaf` on that side of `beside`, which is NULL if the rope is empty.
void rope_insert(const struct rope *rope, struct node *beside, enum side side, struct node *leaf);
// The next two leave the old node to the caller, and allocate nothing.
void rope_replace(const struct rope *rope, const struct node *old, struct node *leaf);
void rope_unlink(const struct rope *rope, const struct node *node);
// Discards whole leaves from one end, `weight` at most, in O(log n). Returns the weight left over.
uint32_t rope_cut(const struct rope *rope, enum side side, uint32_t weight);

void rope_check(const struct rope *rope);
