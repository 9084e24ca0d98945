// What a connection has sent and not yet had acknowledged: the SACK scoreboard, with the send
// times that RACK needs (RFC 8985). A list of spans covers SND.UNA to SND.NXT. Bytes sent together
// share a span until a SACK or a retransmission tells them apart, so the list is short.
#pragma once

#include "net/segment.h"

// Past these, new data waits for an ACK, and SACKs that would split a span are ignored.
#define FLIGHT_SENDING_SPANS 256
#define FLIGHT_MAX_SPANS 512
#define SPAN_POOL_SHARED 16384

enum span_state {
    SPAN_SENT,
    SPAN_SACKED,
    SPAN_LOST
};

struct span {
    struct span *next;
    uint64_t sent_us;
    uint32_t start;
    uint32_t end;
    enum span_state state;
    bool was_resent;
};

// Holds a span for every connection, so that each can always send, and SPAN_POOL_SHARED more.
struct span_pool {
    struct span *free;
    uint32_t shared_used;
};

struct flight {
    struct span *first;
    struct span *last;
    uint32_t span_count;
    uint32_t sacked; // bytes
    uint32_t lost;   // bytes, not yet sent again
    uint32_t min_rtt_us;
    // The most recently sent of all the bytes that have arrived.
    uint64_t newest_sent_us;
    uint32_t newest_end;
    uint32_t newest_rtt_us;
    uint32_t sacked_end; // the highest, while `sacked` is not 0
    bool has_reordered;
};

// What one ACK tells. The caller fills in the time.
struct delivery {
    uint64_t now_us;
    uint32_t bytes;
    uint32_t rtt_us; // 0 if only retransmitted bytes arrived (Karn's rule)
    bool has_resent;
};

void span_pool_add(struct span_pool *pool, struct span *spans, size_t count);

void flight_acknowledge(struct flight *flight, struct span_pool *pool, uint32_t ack,
                        struct delivery *delivery);
// The blocks lie within the flight.
void flight_sack(struct flight *flight, struct span_pool *pool, const struct seq_range *blocks,
                 unsigned count, struct delivery *delivery);
// Marks what was overtaken over `reorder_us` ago. Returns when to look again, or NEVER.
uint64_t flight_detect_loss(struct flight *flight, struct span_pool *pool, uint32_t reorder_us,
                            uint64_t now_us);
void flight_lose_first(struct flight *flight, struct span_pool *pool, uint32_t length);
// Forgets SACKs too, since the peer may have dropped what it reported (RFC 2018, 8).
void flight_lose_all(struct flight *flight, struct span_pool *pool);
void flight_forget_losses(struct flight *flight);

struct span *flight_first_lost(const struct flight *flight);
struct span *flight_last_unsacked(const struct flight *flight);
// Notes that `range`, which lies within `span`, was sent again.
void flight_resent(struct flight *flight, struct span_pool *pool, struct span *span,
                   struct seq_range range, uint64_t now_us);
void flight_clear(struct flight *flight, struct span_pool *pool);

ALWAYS_INLINE struct span *flight_new_span(struct flight *flight, struct span_pool *pool)
{
    struct span *span = pool->free;
    pool->free = span->next;
    pool->shared_used += flight->span_count++ > 0;
    return span;
}

ALWAYS_INLINE void flight_free_span(struct flight *flight, struct span_pool *pool,
                                    struct span *span)
{
    span->next = pool->free;
    pool->free = span;
    pool->shared_used -= --flight->span_count > 0;
}

// Half of the shared spans are kept for recovery.
ALWAYS_INLINE bool flight_can_grow(const struct flight *flight, const struct span_pool *pool)
{
    return flight->first == NULL ||
           (flight->span_count < FLIGHT_SENDING_SPANS && pool->shared_used < SPAN_POOL_SHARED / 2);
}

// Needs flight_can_grow.
ALWAYS_INLINE void flight_sent(struct flight *flight, struct span_pool *pool,
                               struct seq_range range, uint64_t now_us)
{
    struct span *span = flight_new_span(flight, pool);
    *span = (struct span){.sent_us = now_us, .start = range.start, .end = range.end};
    *(flight->first != NULL ? &flight->last->next : &flight->first) = span;
    flight->last = span;
}

// The round trip of a span that has just arrived. Never 0.
ALWAYS_INLINE uint32_t span_rtt(const struct span *span, uint64_t now_us)
{
    return MAX(now_us - span->sent_us, 1);
}
