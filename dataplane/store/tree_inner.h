// The inner nodes of a B+tree. They begin as a rope's do, so a tree is also a rope of its leaves,
// and rope.h finds ranks and neighbours in it.
//
//   header (12) link[capacity] weight[capacity] padding (4) word[capacity] info (48)
//
// A separator is not a whole key, but the node's prefix and the next eight bytes: word[i] lies
// between the words of the keys under link[i - 1] and those under link[i], and may equal either.
// A search that meets its own word looks at the first key under that link. So a node's size does
// not depend on its keys, and removing a key never has to store a longer separator.
// The words after the last link are UINT64_MAX.
#pragma once

#include "store/tree_leaf.h"

#define INNER_FANOUT 28
#define INNER_GROUP 4 // divides every capacity
#define INNER_MAX_SIZE 512

struct inner_info {
    uint8_t tag;
    uint8_t prefix_length;
    char prefix[46];
};

static inline uint64_t *inner_words(const struct node *inner)
{
    return (uint64_t *)&inner->link[2 * inner->format + 1];
}

static inline struct inner_info *inner_info(const struct node *inner)
{
    return (struct inner_info *)&inner_words(inner)[inner->format];
}

// A byte of the tree's user, which each of its nodes carries.
static inline uint8_t tree_node_tag(const struct node *node)
{
    return node->height > 0 ? inner_info(node)->tag : node->format;
}

// The last child that may hold the key, from this node alone. Sets `is_sure` unless it may also be
// an earlier one.
ALWAYS_INLINE size_t inner_guess(const struct node *inner, const struct tree_key *key,
                                 bool *is_sure)
{
    const struct inner_info *info = inner_info(inner);
    int order = tree_key_against_prefix(key, info->prefix, info->prefix_length);
    *is_sure = true;
    if (order != 0)
        return order < 0 ? 0 : inner->links - 1;
    const uint64_t *words = inner_words(inner);
    uint64_t word = tree_key_word(key, info->prefix_length);
    size_t slot = 0;
    // First the group and then the place in it. No comparison waits for another of its step.
    for (size_t i = INNER_GROUP; i < inner->format; i += INNER_GROUP)
        slot += words[i] <= word;
    slot *= INNER_GROUP;
    slot += (words[slot + 1] <= word) + (words[slot + 2] <= word) + (words[slot + 3] <= word);
    slot = MIN(slot, inner->links - 1U);
    *is_sure = words[slot] != word;
    return slot;
}

// The child that holds the key or would take it, given a guess that was not sure.
size_t inner_settle(struct arena *arena, const struct node *inner, const struct tree_key *key,
                    size_t guess);

// Puts `node`, which is not attached and not empty, after `left`, and splits as needed.
void inner_insert(const struct rope *tree, struct node *left, struct node *node);
// Takes out a node of any height, and leaves it to the caller. Allocates nothing.
void inner_unlink(const struct rope *tree, const struct node *node);
// The first key under link[slot] has changed.
void inner_separate(const struct arena *arena, struct node *inner, size_t slot);
