// The piece that every large value is made of. A node names its parent and lists its children
// in the same place whatever else it holds, so moving, copying, measuring and freeing a value are
// written once, here, for all types.
//
//   header (12) link[links] ...the type's own bytes, which hold no pointer or arena_ref...
#pragma once

#include "store/arena.h"

struct node {
    arena_ref parent; // a node or an entry; 0 while the node is not attached
    uint32_t weight;  // the type's own, like `height` and `format`: usually the elements below
    uint16_t links;
    uint8_t height;
    uint8_t format;
    arena_ref link[]; // each child once; 0 is allowed
};

static inline struct node *node_at(const struct arena *arena, arena_ref ref)
{
    return arena_at(arena, ref);
}

static inline struct node *node_create(struct arena *arena, size_t size)
{
    struct node *node = arena_alloc(arena, ARENA_NODE, size);
    *node = (struct node){0};
    return node;
}

// Makes `child` hang from `link`, which is inside `parent`, a node or an entry.
static inline void node_attach(const struct arena *arena, const void *parent, arena_ref *link,
                               struct node *child)
{
    *link = arena_ref_of(arena, child);
    child->parent = arena_ref_of(arena, parent);
}

// The place of `child` among the links of `parent`. Quickest at either end.
static inline unsigned node_slot(const struct node *parent, arena_ref child)
{
    unsigned slot = parent->links - 1;
    if (parent->link[slot] != child) {
        for (slot = 0; parent->link[slot] != child;)
            slot++;
    }
    return slot;
}

// Points the children in link[first..first + count) at `node`.
void node_adopt(const struct arena *arena, struct node *node, unsigned first, unsigned count);
// `to` is a copy of `from`, at least up to its links: points its parent and children at it.
void node_moved(const struct arena *arena, const struct node *from, struct node *to);
// Moves a node to a piece of `size` bytes, with its first `kept` bytes.
struct node *node_resize(struct arena *arena, struct node *node, size_t size, size_t kept);

// Frees a tree that nothing points at any more: a small one now, a large one by node_collect.
void node_discard(struct arena *arena, arena_ref root);
// Frees up to `count` of an account's discarded nodes. Nothing may move while any account has some.
void node_collect(struct arena *arena, struct arena_account *account, unsigned count);

// The bytes that a tree takes, or some number above `limit`. Reads each node that it counts.
size_t node_tree_size_up_to(const struct arena *arena, arena_ref root, size_t limit);

static inline size_t node_tree_size(const struct arena *arena, arena_ref root)
{
    return node_tree_size_up_to(arena, root, SIZE_MAX);
}

// The copy is not attached. Reserve node_tree_size.
struct node *node_tree_copy(struct arena *to, const struct arena *from, arena_ref root);
// The same in steps: first the root with empty links, then what is missing under it, until
// to->used_bytes reaches `used_limit`. The second returns true once nothing is missing.
struct node *node_copy_alone(struct arena *to, const struct arena *from, arena_ref original);
bool node_copy_children(struct arena *to, struct node *copy, const struct arena *from,
                        arena_ref original, size_t used_limit);

// Aborts unless each node of the tree names its parent.
void node_tree_check(const struct arena *arena, arena_ref root, arena_ref parent);
