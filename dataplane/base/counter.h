// A statistic that one core writes and any core reads. An update is a plain load and store.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct counter {
    _Atomic uint64_t value;
};

static inline uint64_t counter_read(const struct counter *counter)
{
    return atomic_load_explicit(&counter->value, memory_order_relaxed);
}

static inline void counter_set(struct counter *counter, uint64_t value)
{
    atomic_store_explicit(&counter->value, value, memory_order_relaxed);
}

static inline void counter_add(struct counter *counter, uint64_t amount)
{
    counter_set(counter, counter_read(counter) + amount);
}

// For a plain field that the holder of a lock changes, and that others glance at without the lock.
// The holder reads it as any field.
#define FIELD_PEEK(field) __atomic_load_n(&(field), memory_order_relaxed)
#define FIELD_SHOW(field, value) __atomic_store_n(&(field), value, memory_order_relaxed)
