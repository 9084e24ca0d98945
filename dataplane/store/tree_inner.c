#include "store/tree_inner.h"

// A root starts small, and grows in two steps.
#define FIRST_CAPACITY 4
#define SECOND_CAPACITY 12
#define INNER_SIZE(capacity) (16 + (size_t)(capacity)*16 + sizeof(struct inner_info))

_Static_assert(INNER_SIZE(INNER_FANOUT) == INNER_MAX_SIZE, "a full node fills its piece");

static struct cell first_cell_under(const struct arena *arena, arena_ref top)
{
    struct leaf_view view = leaf_view(rope_end_under(arena, top, LEFT));
    return leaf_cell(&view, 0);
}

size_t inner_settle(struct arena *arena, const struct node *inner, const struct tree_key *key,
                    size_t guess)
{
    const uint64_t *words = inner_words(inner);
    size_t low = guess;
    while (low > 0 && words[low] == words[guess])
        low--;
    for (size_t high = guess; low < high;) {
        size_t middle = (low + high + 1) / 2;
        struct cell first = first_cell_under(arena, inner->link[middle]);
        if (tree_key_compare(arena, key, &first) < 0)
            high = middle - 1;
        else
            low = middle;
    }
    return low;
}

// Only the inline bytes.
static void read_first_key(const struct arena *arena, arena_ref top, struct tree_key *key)
{
    struct cell first = first_cell_under(arena, top);
    key->length = cell_copy_key(&first, 0, key->bytes) - key->bytes;
}

// Chooses the prefix and all words anew.
static void separate_all(const struct arena *arena, struct node *inner)
{
    struct inner_info *info = inner_info(inner);
    struct tree_key keys[INNER_FANOUT];
    size_t shared = sizeof(info->prefix);
    size_t longest = 0;
    for (size_t i = 1; i < inner->links; i++)
        __builtin_prefetch(node_at(arena, inner->link[i]));
    for (size_t i = 1; i < inner->links; i++) {
        read_first_key(arena, inner->link[i], &keys[i]);
        longest = MAX(longest, keys[i].length);
        size_t length = 0;
        while (length < MIN(shared, keys[i].length) &&
               keys[i].bytes[length] == keys[1].bytes[length])
            length++;
        shared = length;
    }
    // A prefix costs a comparison, so it is kept only if words would be too short without it.
    info->prefix_length = longest > 8 && shared > 2 ? shared : 0;
    memcpy(info->prefix, keys[1].bytes, info->prefix_length);
    for (size_t i = 1; i < inner->links; i++)
        inner_words(inner)[i] = tree_key_word(&keys[i], info->prefix_length);
}

void inner_separate(const struct arena *arena, struct node *inner, size_t slot)
{
    const struct inner_info *info = inner_info(inner);
    uint64_t *words = inner_words(inner);
    struct tree_key key;
    read_first_key(arena, inner->link[slot], &key);
    if (inner->links > 2 && tree_key_against_prefix(&key, info->prefix, info->prefix_length) == 0)
        words[slot] = tree_key_word(&key, info->prefix_length);
    else
        separate_all(arena, inner);
}

static void clear_words(struct node *inner, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        inner_words(inner)[i] = UINT64_MAX;
}

static struct node *inner_create(struct arena *arena, size_t capacity, unsigned height, uint8_t tag)
{
    struct node *inner = arena_alloc(arena, ARENA_NODE, INNER_SIZE(capacity));
    memset(inner, 0, INNER_SIZE(capacity));
    inner->height = height;
    inner->format = capacity;
    inner_info(inner)->tag = tag;
    clear_words(inner, 0, capacity);
    return inner;
}

// Moves the children from `from` on, so that they start at `to`.
static void shift_children(struct node *inner, size_t from, size_t to)
{
    size_t count = inner->links - from;
    memmove(inner->link + to, inner->link + from, count * sizeof(arena_ref));
    memmove(rope_child_weights(inner) + to, rope_child_weights(inner) + from,
            count * sizeof(uint32_t));
    memmove(inner_words(inner) + to, inner_words(inner) + from, count * sizeof(uint64_t));
    clear_words(inner, to + count, inner->links);
    inner->links = to + count;
}

// These two leave the separators, and the weights further up, to the caller.
static void put_child(const struct arena *arena, struct node *inner, size_t slot,
                      struct node *child)
{
    shift_children(inner, slot, slot + 1);
    node_attach(arena, inner, &inner->link[slot], child);
    rope_child_weights(inner)[slot] = child->weight;
    inner->weight += child->weight;
}

// Moves the children from `first` on to the end of `to`, and returns their weight.
static int64_t move_children(const struct arena *arena, struct node *from, size_t first,
                             struct node *to)
{
    uint32_t before = to->weight;
    for (size_t i = first; i < from->links; i++)
        put_child(arena, to, to->links, node_at(arena, from->link[i]));
    clear_words(from, first, from->links);
    from->links = first;
    from->weight -= to->weight - before;
    return to->weight - before;
}

static void set_root(const struct rope *tree, struct node *root)
{
    *tree->root = arena_ref_of(tree->arena, root);
    root->parent = tree->owner;
}

static struct node *grow_root(const struct rope *tree, struct node *old)
{
    size_t capacity = old->format == FIRST_CAPACITY ? SECOND_CAPACITY : INNER_FANOUT;
    struct node *root = inner_create(tree->arena, capacity, old->height, 0);
    memcpy(inner_words(root), inner_words(old), old->links * sizeof(uint64_t));
    *inner_info(root) = *inner_info(old);
    move_children(tree->arena, old, 0, root);
    set_root(tree, root);
    arena_free(tree->arena, old);
    return root;
}

static void split_and_insert(const struct rope *tree, struct node *inner, size_t slot,
                             struct node *node)
{
    struct arena *arena = tree->arena;
    // Appends leave full nodes behind them.
    bool is_append = slot == inner->links && rope_end_under(arena, arena_ref_of(arena, inner),
                                                            RIGHT) == rope_end(tree, RIGHT);
    size_t cut = is_append ? slot : inner->links / 2U;
    struct node *sibling = inner_create(arena, INNER_FANOUT, inner->height, tree_node_tag(inner));
    rope_reweigh(tree, inner, -move_children(arena, inner, cut, sibling));
    if (slot >= cut) {
        put_child(arena, sibling, slot - cut, node);
    } else {
        put_child(arena, inner, slot, node);
        rope_reweigh(tree, inner, node->weight);
    }
    separate_all(arena, inner);
    separate_all(arena, sibling);
    inner_insert(tree, inner, sibling);
}

void inner_insert(const struct rope *tree, struct node *left, struct node *node)
{
    struct arena *arena = tree->arena;
    if (left->parent == tree->owner) {
        struct node *root =
            inner_create(arena, FIRST_CAPACITY, left->height + 1, tree_node_tag(left));
        put_child(arena, root, 0, left);
        set_root(tree, root);
    }
    struct node *parent = node_at(arena, left->parent);
    size_t slot = node_slot(parent, arena_ref_of(arena, left)) + 1;
    if (parent->links == INNER_FANOUT) {
        split_and_insert(tree, parent, slot, node);
        return;
    }
    if (parent->links == parent->format)
        parent = grow_root(tree, parent);
    put_child(arena, parent, slot, node);
    rope_reweigh(tree, parent, node->weight);
    inner_separate(arena, parent, slot);
}

// Joins a sparse node, which is not the root, with a sibling that has room.
static void merge_inner(const struct rope *tree, const struct node *inner)
{
    struct arena *arena = tree->arena;
    struct node *parent = node_at(arena, inner->parent);
    size_t own = node_slot(parent, arena_ref_of(arena, inner));
    for (size_t slot = MAX(own, 1); slot <= own + 1 && slot < parent->links; slot++) {
        struct node *left = node_at(arena, parent->link[slot - 1]);
        struct node *right = node_at(arena, parent->link[slot]);
        if (left->links + right->links > INNER_FANOUT * 7 / 8)
            continue;
        rope_child_weights(parent)[slot - 1] += move_children(arena, right, 0, left);
        separate_all(arena, left);
        inner_unlink(tree, right);
        arena_free(arena, right);
        return;
    }
}

void inner_unlink(const struct rope *tree, const struct node *node)
{
    struct arena *arena = tree->arena;
    if (node->parent == tree->owner) {
        *tree->root = 0;
        return;
    }
    struct node *parent = node_at(arena, node->parent);
    rope_reweigh(tree, node, -(int64_t)node->weight);
    size_t slot = node_slot(parent, arena_ref_of(arena, node));
    shift_children(parent, slot + 1, slot);

    if (parent->parent == tree->owner) {
        while (parent->height > 0 && parent->links == 1) {
            struct node *child = node_at(arena, parent->link[0]);
            set_root(tree, child);
            arena_free(arena, parent);
            parent = child;
        }
    } else if (parent->links == 0) {
        inner_unlink(tree, parent);
        arena_free(arena, parent);
    } else if (parent->links <= INNER_FANOUT / 3) {
        merge_inner(tree, parent);
    }
}
