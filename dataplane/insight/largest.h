// Finds each tenant's largest keys in one store, by a slow sweep of its indexes.
//
// The core sweeps in short slices. After a pass it waits until the admin thread has taken the
// result, so there is no second pass while no daemon asks.
#pragma once

#include "insight/collector.h"
#include "store/store.h"

#define LARGEST_OF_FAVOURED 16

struct large_key {
    uint64_t bytes;
    enum value_type type;
    struct key_label key;
};

struct largest {
    _Atomic bool is_done; // each release pairs with the other thread's acquire
    unsigned tenant;
    uint64_t position;
    unsigned passed; // entries of the bucket at `position`
    uint64_t floor;  // of this tenant's list
    int64_t credit;  // work that it may do
    uint64_t last_slice_ns;
    unsigned favoured;
    unsigned per_tenant;
    struct large_key keys[];
};

size_t largest_size(const struct recorder_plan *plan);
// Takes largest_size bytes of zeroed memory.
struct largest *largest_create(void *memory, const struct recorder_plan *plan);

// Works for about a 200th of the time since the last call, and 0.5 ms at most. The store is held.
void largest_sweep(struct largest *largest, const struct store *store, uint64_t now_ns);

// For the admin thread.
static inline bool largest_is_done(const struct largest *largest)
{
    return atomic_load_explicit(&largest->is_done, memory_order_acquire);
}

// Once it is done: writes the keys, and starts the next pass.
void largest_take(struct largest *largest, const struct tenant_namer *namer,
                  struct summary_writer *writer);
