// A first-come, first-served lock. A waiter spins briefly and then yields, since workers may share
// a CPU with the holder.
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define SPINS_BEFORE_YIELD 128

struct lock {
    _Atomic uint32_t next;
    _Atomic uint32_t serving; // the holder's release pairs with the next holder's acquire
};

static inline void spin_pause(unsigned *spins)
{
    if (++*spins > SPINS_BEFORE_YIELD) {
        sched_yield();
        return;
    }
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static inline void lock_await_turn(struct lock *lock, uint32_t ticket)
{
    unsigned spins = 0;
    while ((int32_t)(atomic_load_explicit(&lock->serving, memory_order_acquire) - ticket) < 0)
        spin_pause(&spins);
}

static inline void lock_take(struct lock *lock)
{
    lock_await_turn(lock, atomic_fetch_add(&lock->next, 1));
}

static inline bool lock_try(struct lock *lock)
{
    uint32_t ticket = atomic_load_explicit(&lock->serving, memory_order_acquire);
    return atomic_compare_exchange_strong(&lock->next, &ticket, ticket + 1);
}

static inline void lock_release(struct lock *lock)
{
    uint32_t serving = atomic_load_explicit(&lock->serving, memory_order_relaxed);
    atomic_store_explicit(&lock->serving, serving + 1, memory_order_release);
}

// Waits until all who hold or want the lock now have released it. Writes nothing.
static inline void lock_await_holders(struct lock *lock)
{
    lock_await_turn(lock, atomic_load(&lock->next));
}
