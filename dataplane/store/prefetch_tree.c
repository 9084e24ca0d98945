#include "store/prefetch_tree.h"

// Of a tree that is searched from end to end.
#define LISTED_LEAVES 3

static void ask_for_root(struct descent *descent)
{
    const struct node *root = descent->node;
    descent->has_key = false;
    if (root->height == 0 && root->format == ENCODING_INDEXED) {
        descent->node =
            node_at(descent->probe->keyspace->index.arena, root->link[!!descent->probe->name]);
        tree_prefetch_node(descent->node);
        return;
    }
    const char *end = root->height > 0 ? (const char *)(inner_info(root) + 1)
                                       : (const char *)root + leaf_info(root)->size;
    for (const char *line = end - 1; line >= (const char *)root + 2 * CACHE_LINE;
         line -= CACHE_LINE)
        __builtin_prefetch(line);
}

// Asks for the next node, and returns whether there is more below it.
static bool descend(struct descent *descent)
{
    const struct probe *probe = descent->probe;
    const struct arena *arena = probe->keyspace->index.arena;
    const struct node *node = descent->node;
    enum side side = probe->reach & REACH_RIGHT ? RIGHT : LEFT;
    size_t slot = side == LEFT ? 0 : node->links - 1;
    if (probe->name != NULL) {
        enum encoding encoding = tree_node_tag(node);
        if (encoding == ENCODING_LISTED || encoding == ENCODING_SCORED) {
            for (size_t i = 0; i < MIN(node->links, LISTED_LEAVES); i++)
                tree_prefetch_node(node_at(arena, node->link[i]));
            return false;
        }
        if (!descent->has_key && !encoding_key(encoding, probe->keyspace->index.seed,
                                               value_of_bytes(*probe->name), &descent->key))
            return false;
        descent->has_key = true;
        bool is_sure;
        slot = inner_guess(node, &descent->key, &is_sure);
    } else if (!(probe->reach & (REACH_LEFT | REACH_RIGHT))) {
        return false;
    }
    descent->node = node_at(arena, node->link[slot]);
    tree_prefetch_node(descent->node);
    size_t next = side == LEFT ? slot + 1 : slot - 1;
    if (node->height == 1 && probe->reach & REACH_PAGE && next < node->links)
        tree_prefetch_node(node_at(arena, node->link[next]));
    return node->height > 1;
}

void prefetch_trees(struct descent *descents, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ask_for_root(&descents[i]);
    struct descent *active[PREFETCH_BATCH];
    size_t active_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (descents[i].node->height > 0 && descend(&descents[i]))
            active[active_count++] = &descents[i];
    }
    while (active_count > 0) {
        size_t kept = 0;
        for (size_t i = 0; i < active_count; i++) {
            if (descend(active[i]))
                active[kept++] = active[i];
        }
        active_count = kept;
    }
}
