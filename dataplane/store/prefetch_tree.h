// The part of prefetch.h that goes down the B+trees of collections, a level in each pass.
#pragma once

#include "store/collection.h"
#include "store/prefetch.h"

struct descent {
    const struct probe *probe;
    const struct node *node; // has been asked for
    bool has_key;
    struct tree_key key;
};

// Only the probe and the root are set, and the root's first line has been asked for.
void prefetch_trees(struct descent *descents, size_t count);
