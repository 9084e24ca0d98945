// Comes before every file of the ThreadSanitizer build. DPDK's rings and mbufs order accesses by a
// relaxed load and a branch, which the sanitizer cannot follow, so it is shown acquiring loads.
// Shrike says memory_order_relaxed, which is defined by then and keeps its meaning.
#pragma once

#include <stdatomic.h>

#define RTE_USE_C11_MEM_MODEL 1

#undef __ATOMIC_RELAXED
#define __ATOMIC_RELAXED __ATOMIC_SEQ_CST

#if __has_include(<rte_mbuf.h>)
#include <rte_config.h>
#include <rte_mbuf.h>

// DPDK's reads these as volatile words.
#define rte_ring_count(ring) ring_count_atomically(ring)
#define rte_ring_empty(ring) (ring_count_atomically(ring) == 0)

static inline unsigned ring_count_atomically(const struct rte_ring *ring)
{
    uint32_t put = __atomic_load_n(&ring->prod.tail, memory_order_relaxed);
    uint32_t taken = __atomic_load_n(&ring->cons.tail, memory_order_relaxed);
    return RTE_MIN((put - taken) & ring->mask, ring->capacity);
}

// DPDK's is in a library that is not instrumented, so a shared frame's release would go unseen.
#define rte_pktmbuf_free_bulk(frames, count)       \
    do {                                           \
        for (size_t at_ = 0; at_ < (count); at_++) \
            rte_pktmbuf_free((frames)[at_]);       \
    } while (0)
#endif
