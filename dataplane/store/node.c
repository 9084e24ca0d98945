#include "store/node.h"

#include <string.h>
#include <sys/param.h>

#include "store/entry.h"

// Enough for a usual timeline, so that most deletes leave nothing behind.
#define FREED_AT_ONCE 32

void node_adopt(const struct arena *arena, struct node *node, unsigned first, unsigned count)
{
    arena_ref ref = arena_ref_of(arena, node);
    for (unsigned i = first; i < first + count; i++) {
        if (node->link[i] != 0)
            node_at(arena, node->link[i])->parent = ref;
    }
}

void node_moved(const struct arena *arena, const struct node *from, struct node *to)
{
    node_adopt(arena, to, 0, to->links);
    if (to->parent == 0)
        return;
    struct node *parent = node_at(arena, to->parent);
    if (arena_class_of(arena, parent)->family == ARENA_ENTRY)
        *((struct entry *)parent)->root = arena_ref_of(arena, to);
    else
        parent->link[node_slot(parent, arena_ref_of(arena, from))] = arena_ref_of(arena, to);
}

struct node *node_resize(struct arena *arena, struct node *node, size_t size, size_t kept)
{
    struct node *resized = memcpy(arena_alloc(arena, ARENA_NODE, size), node, kept);
    node_moved(arena, node, resized);
    arena_free(arena, node);
    return resized;
}

// An account's discarded trees form one path through their `parent` fields, which is walked depth
// first: down a node's last link, and back up once the node has none. Returns the path's new end.
static arena_ref free_along(struct arena *arena, arena_ref path, unsigned count)
{
    while (count > 0 && path != 0) {
        struct node *node = node_at(arena, path);
        if (node->links == 0) {
            path = node->parent;
            arena_free(arena, node);
            count--;
        } else if (node->link[--node->links] != 0) {
            path = node->link[node->links];
            __builtin_prefetch(node_at(arena, node->link[MAX(node->links, 4) - 4]), 1);
        }
    }
    return path;
}

static void set_garbage(struct arena *arena, struct arena_account *account, arena_ref path)
{
    if (account->garbage == 0 && path != 0)
        LIST_INSERT_HEAD(&arena->littered, account, peers);
    else if (account->garbage != 0 && path == 0)
        LIST_REMOVE(account, peers);
    account->garbage = path;
}

void node_discard(struct arena *arena, arena_ref root)
{
    if (root == 0)
        return;
    node_at(arena, root)->parent = arena->account->garbage;
    set_garbage(arena, arena->account, free_along(arena, root, FREED_AT_ONCE));
}

void node_collect(struct arena *arena, struct arena_account *account, unsigned count)
{
    struct arena_account *current = arena->account;
    arena->account = account;
    set_garbage(arena, account, free_along(arena, account->garbage, count));
    arena->account = current;
}

size_t node_tree_size_up_to(const struct arena *arena, arena_ref root, size_t limit)
{
    if (root == 0)
        return 0;
    const struct node *node = node_at(arena, root);
    size_t size = arena_class_of(arena, node)->size;
    for (unsigned i = 0; i < node->links && size <= limit; i++)
        size += node_tree_size_up_to(arena, node->link[i], limit - size);
    return size;
}

struct node *node_copy_alone(struct arena *to, const struct arena *from, arena_ref original)
{
    const struct node *node = node_at(from, original);
    size_t size = arena_class_of(from, node)->size;
    struct node *copy = memcpy(arena_alloc(to, ARENA_NODE, size), node, size);
    copy->parent = 0;
    memset(copy->link, 0, copy->links * sizeof(arena_ref));
    return copy;
}

bool node_copy_children(struct arena *to, struct node *copy, const struct arena *from,
                        arena_ref original, size_t used_limit)
{
    const struct node *node = node_at(from, original);
    // Of the children that have been started, only the last can be unfinished.
    unsigned started = copy->links;
    while (started > 0 && copy->link[started - 1] == 0)
        started--;
    for (unsigned i = MAX(started, 1) - 1; i < node->links; i++) {
        if (node->link[i] == 0)
            continue;
        if (copy->link[i] == 0) {
            if (to->used_bytes >= used_limit)
                return false;
            node_attach(to, copy, &copy->link[i], node_copy_alone(to, from, node->link[i]));
        }
        if (!node_copy_children(to, node_at(to, copy->link[i]), from, node->link[i], used_limit))
            return false;
    }
    return true;
}

struct node *node_tree_copy(struct arena *to, const struct arena *from, arena_ref root)
{
    struct node *copy = node_copy_alone(to, from, root);
    node_copy_children(to, copy, from, root, SIZE_MAX);
    return copy;
}

void node_tree_check(const struct arena *arena, arena_ref root, arena_ref parent)
{
    if (root == 0)
        return;
    const struct node *node = node_at(arena, root);
    const struct arena_class *class = arena_class_of(arena, node);
    CHECK(class->family == ARENA_NODE && node->parent == parent);
    CHECK(sizeof(*node) + node->links * sizeof(arena_ref) <= class->size);
    for (unsigned i = 0; i < node->links; i++)
        node_tree_check(arena, node->link[i], root);
}
