#include "store/rope.h"

#include <sys/param.h>

#define BYTES_PER_CHILD (sizeof(arena_ref) + sizeof(uint32_t))

struct rope_place rope_seek(const struct rope *rope, uint32_t position)
{
    struct node *node = node_at(rope->arena, *rope->root);
    while (node->height > 0) {
        const uint32_t *weights = rope_child_weights(node);
        unsigned slot = 0;
        if (position < node->weight / 2) {
            for (; position >= weights[slot]; slot++)
                position -= weights[slot];
        } else {
            uint32_t start = node->weight;
            for (slot = node->links; start > position;)
                start -= weights[--slot];
            position -= start;
        }
        node = node_at(rope->arena, node->link[slot]);
    }
    return (struct rope_place){node, position};
}

struct node *rope_neighbour(const struct rope *rope, const struct node *leaf, enum side side)
{
    int step = side == LEFT ? -1 : 1;
    for (const struct node *node = leaf; node->parent != rope->owner;) {
        const struct node *parent = node_at(rope->arena, node->parent);
        unsigned next = node_slot(parent, arena_ref_of(rope->arena, node)) + step;
        if (next < parent->links) {
            if (next + step < parent->links)
                __builtin_prefetch(node_at(rope->arena, parent->link[next + step]));
            return rope_end_under(rope->arena, parent->link[next], side_opposite(side));
        }
        node = parent;
    }
    return NULL;
}

static void set_root(const struct rope *rope, struct node *root)
{
    *rope->root = arena_ref_of(rope->arena, root);
    root->parent = rope->owner;
}

void rope_replace(const struct rope *rope, const struct node *old, struct node *leaf)
{
    if (old->parent == rope->owner) {
        set_root(rope, leaf);
        return;
    }
    struct node *parent = node_at(rope->arena, old->parent);
    unsigned slot = node_slot(parent, arena_ref_of(rope->arena, old));
    node_attach(rope->arena, parent, &parent->link[slot], leaf);
    rope_reweigh(rope, leaf, (int64_t)leaf->weight - old->weight);
}

static struct node *inner_create(struct arena *arena, unsigned height, unsigned children)
{
    size_t size = arena_round(arena, ARENA_NODE, sizeof(struct node) + children * BYTES_PER_CHILD);
    struct node *inner = node_create(arena, size);
    inner->height = height;
    inner->format = (size - sizeof(struct node)) / BYTES_PER_CHILD;
    return inner;
}

// Moves the children from `slot` on, so that they start at `to`.
static void inner_shift(struct node *inner, unsigned slot, unsigned to)
{
    uint32_t *weights = rope_child_weights(inner);
    memmove(&inner->link[to], &inner->link[slot], (inner->links - slot) * sizeof(arena_ref));
    memmove(&weights[to], &weights[slot], (inner->links - slot) * sizeof(uint32_t));
    inner->links += to - slot;
}

// Moves the children of `from`, from `first` on, into `to` at `slot`. Tells no ancestor.
static void inner_transfer(const struct arena *arena, struct node *from, unsigned first,
                           struct node *to, unsigned slot)
{
    unsigned count = from->links - first;
    inner_shift(to, slot, slot + count);
    for (unsigned i = 0; i < count; i++) {
        uint32_t weight = rope_child_weights(from)[first + i];
        to->link[slot + i] = from->link[first + i];
        rope_child_weights(to)[slot + i] = weight;
        to->weight += weight;
        from->weight -= weight;
    }
    from->links = first;
    node_adopt(arena, to, slot, count);
}

static void inner_put(const struct arena *arena, struct node *inner, unsigned slot,
                      struct node *child)
{
    inner_shift(inner, slot, slot + 1);
    node_attach(arena, inner, &inner->link[slot], child);
    rope_child_weights(inner)[slot] = child->weight;
    inner->weight += child->weight;
}

static struct node *inner_grow(const struct rope *rope, struct node *inner)
{
    unsigned children = MIN(inner->links + 1U + inner->links / 4, ROPE_FANOUT);
    struct node *grown = inner_create(rope->arena, inner->height, children);
    inner_transfer(rope->arena, inner, 0, grown, 0);
    inner->weight = grown->weight;
    rope_replace(rope, inner, grown);
    arena_free(rope->arena, inner);
    return grown;
}

// Makes room for `child` at `slot` of a full node, by giving that node a sibling.
static void inner_split(const struct rope *rope, struct node *inner, unsigned slot,
                        struct node *child)
{
    struct node *sibling = inner_create(rope->arena, inner->height, ROPE_FANOUT);
    uint32_t weight_before = inner->weight;
    if (slot == 0 || slot == ROPE_FANOUT) {
        // Pushes go on at the same end, so the full node stays full.
        inner_put(rope->arena, sibling, 0, child);
    } else {
        unsigned half = ROPE_FANOUT / 2;
        inner_transfer(rope->arena, inner, half, sibling, 0);
        inner_put(rope->arena, slot <= half ? inner : sibling, slot <= half ? slot : slot - half,
                  child);
    }
    rope_reweigh(rope, inner, (int64_t)inner->weight - weight_before);
    rope_insert(rope, inner, slot == 0 ? LEFT : RIGHT, sibling);
}

void rope_insert(const struct rope *rope, struct node *beside, enum side side, struct node *leaf)
{
    if (beside == NULL) {
        set_root(rope, leaf);
        return;
    }
    if (beside->parent == rope->owner) {
        struct node *root = inner_create(rope->arena, beside->height + 1, 2);
        inner_put(rope->arena, root, 0, beside);
        set_root(rope, root);
    }
    struct node *parent = node_at(rope->arena, beside->parent);
    unsigned slot = node_slot(parent, arena_ref_of(rope->arena, beside)) + (side == RIGHT);
    if (parent->links == ROPE_FANOUT) {
        inner_split(rope, parent, slot, leaf);
        return;
    }
    if (parent->links == parent->format)
        parent = inner_grow(rope, parent);
    inner_put(rope->arena, parent, slot, leaf);
    rope_reweigh(rope, parent, leaf->weight);
}

// Gives the children of a sparse node to a sibling that has ample room for them.
static void inner_dissolve(const struct rope *rope, struct node *inner)
{
    const struct node *parent = node_at(rope->arena, inner->parent);
    unsigned slot = node_slot(parent, arena_ref_of(rope->arena, inner));
    if (parent->links == 1)
        return;
    struct node *sibling = node_at(rope->arena, parent->link[slot > 0 ? slot - 1 : 1]);
    if (sibling->links + inner->links > sibling->format * 3 / 4)
        return;
    uint32_t weight = inner->weight;
    inner_transfer(rope->arena, inner, 0, sibling, slot > 0 ? sibling->links : 0);
    rope_reweigh(rope, inner, -(int64_t)weight);
    rope_reweigh(rope, sibling, weight);
}

void rope_unlink(const struct rope *rope, const struct node *node)
{
    if (node->parent == rope->owner) {
        *rope->root = 0;
        return;
    }
    struct node *parent = node_at(rope->arena, node->parent);
    rope_reweigh(rope, node, -(int64_t)node->weight);
    unsigned slot = node_slot(parent, arena_ref_of(rope->arena, node));
    inner_shift(parent, slot + 1, slot);

    if (parent->parent == rope->owner) {
        while (parent->height > 0 && parent->links == 1) {
            struct node *child = node_at(rope->arena, parent->link[0]);
            set_root(rope, child);
            arena_free(rope->arena, parent);
            parent = child;
        }
        return;
    }
    if (parent->links > 0 && parent->links < ROPE_FANOUT / 4)
        inner_dissolve(rope, parent);
    if (parent->links == 0) {
        rope_unlink(rope, parent);
        arena_free(rope->arena, parent);
    }
}

uint32_t rope_cut(const struct rope *rope, enum side side, uint32_t weight)
{
    while (*rope->root != 0) {
        const struct node *node = node_at(rope->arena, *rope->root);
        while (node->weight > weight && node->height > 0)
            node = node_at(rope->arena, rope_end_link(node, side));
        if (node->weight > weight)
            break;
        weight -= node->weight;
        rope_unlink(rope, node);
        node_discard(rope->arena, arena_ref_of(rope->arena, node));
    }
    return weight;
}

static void check_under(const struct arena *arena, const struct node *node)
{
    CHECK(node->weight > 0);
    if (node->height == 0)
        return;
    CHECK(node->links > 0 && node->links <= node->format && node->format <= ROPE_FANOUT);
    uint64_t weight = 0;
    for (unsigned i = 0; i < node->links; i++) {
        const struct node *child = node_at(arena, node->link[i]);
        CHECK(child->height == node->height - 1 && child->weight == rope_child_weights(node)[i]);
        check_under(arena, child);
        weight += child->weight;
    }
    CHECK(weight == node->weight);
}

void rope_check(const struct rope *rope)
{
    if (*rope->root == 0)
        return;
    const struct node *root = node_at(rope->arena, *rope->root);
    CHECK(root->height == 0 || root->links > 1);
    node_tree_check(rope->arena, *rope->root, rope->owner);
    check_under(rope->arena, root);
}
