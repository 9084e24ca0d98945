// Random key numbers, uniform or by Zipf's law. They are drawn a batch at a time, so that the
// cache misses of a large table overlap.
#pragma once

#include <stdint.h>

#include "base/compiler.h"

#define KEY_PICKER_BATCH 128

struct key_alias;

struct key_picker {
    uint32_t key_count;
    unsigned left;
    uint64_t seed;
    struct key_alias *aliases; // NULL for uniform
    uint32_t batch[KEY_PICKER_BATCH];
};

// The key of rank r has a weight of 1 / r^alpha; 0 is uniform. Ranks are scattered over the keys.
void key_picker_init(struct key_picker *picker, uint32_t key_count, double alpha, uint64_t seed);
void key_picker_free(struct key_picker *picker);
void key_picker_refill(struct key_picker *picker);

static inline uint32_t key_pick(struct key_picker *picker)
{
    if (UNLIKELY(picker->left == 0))
        key_picker_refill(picker);
    return picker->batch[--picker->left];
}
