#include "net/flight.h"

void span_pool_add(struct span_pool *pool, struct span *spans, size_t count)
{
    for (size_t i = count; i-- > 0;) {
        spans[i].next = pool->free;
        pool->free = &spans[i];
    }
}

static void uncount(struct flight *flight, const struct span *span, uint32_t bytes)
{
    if (span->state == SPAN_SACKED)
        flight->sacked -= bytes;
    else if (span->state == SPAN_LOST)
        flight->lost -= bytes;
}

static void set_state(struct flight *flight, struct span *span, enum span_state state)
{
    uint32_t bytes = span->end - span->start;
    uncount(flight, span, bytes);
    span->state = state;
    if (state == SPAN_SACKED)
        flight->sacked += bytes;
    else if (state == SPAN_LOST)
        flight->lost += bytes;
}

// Ends the span at `seq`, which lies inside it. False if there is no span for the rest.
static bool split(struct flight *flight, struct span_pool *pool, struct span *span, uint32_t seq)
{
    if (flight->span_count == FLIGHT_MAX_SPANS || pool->shared_used == SPAN_POOL_SHARED)
        return false;
    struct span *rest = flight_new_span(flight, pool);
    *rest = *span;
    rest->start = seq;
    span->end = seq;
    span->next = rest;
    if (flight->last == span)
        flight->last = rest;
    return true;
}

// Joins neighbours whose send times no longer matter.
static void merge(struct flight *flight, struct span_pool *pool)
{
    for (struct span *span = flight->first; span != NULL && span->next != NULL;) {
        struct span *next = span->next;
        if (span->state == SPAN_SENT || span->state != next->state) {
            span = next;
            continue;
        }
        span->next = next->next;
        span->end = next->end;
        span->was_resent |= next->was_resent;
        span->sent_us = MAX(span->sent_us, next->sent_us);
        if (flight->last == next)
            flight->last = span;
        flight_free_span(flight, pool, next);
    }
}

static bool sent_before_newest(const struct flight *flight, uint64_t sent_us, uint32_t end)
{
    return sent_us < flight->newest_sent_us ||
           (sent_us == flight->newest_sent_us && seq_before(end, flight->newest_end));
}

// RFC 8985, 6.2, steps 2 and 3, for the span's bytes up to `end`.
static void note_arrival(struct flight *flight, const struct span *span, uint32_t end,
                         struct delivery *delivery)
{
    uint32_t rtt_us = span_rtt(span, delivery->now_us);
    delivery->bytes += end - span->start;
    if (span->was_resent) {
        delivery->has_resent = true;
        if (rtt_us < flight->min_rtt_us)
            return; // too soon to be the copy
    } else {
        delivery->rtt_us = rtt_us;
        flight->has_reordered |= flight->sacked > 0 && seq_before(end, flight->sacked_end);
    }
    if (!sent_before_newest(flight, span->sent_us, end)) {
        flight->newest_sent_us = span->sent_us;
        flight->newest_end = end;
        flight->newest_rtt_us = rtt_us;
    }
}

void flight_acknowledge(struct flight *flight, struct span_pool *pool, uint32_t ack,
                        struct delivery *delivery)
{
    while (flight->first != NULL && seq_after(ack, flight->first->start)) {
        struct span *span = flight->first;
        uint32_t end = seq_before(ack, span->end) ? ack : span->end;
        if (span->state != SPAN_SACKED)
            note_arrival(flight, span, end, delivery);
        uncount(flight, span, end - span->start);
        span->start = end;
        if (end == span->end) {
            flight->first = span->next;
            flight_free_span(flight, pool, span);
        }
    }
}

void flight_sack(struct flight *flight, struct span_pool *pool, const struct seq_range *blocks,
                 unsigned count, struct delivery *delivery)
{
    // In sequence order, so that the blocks of one ACK do not look like reordering.
    for (struct span *span = flight->first; span != NULL; span = span->next) {
        for (unsigned i = 0; i < count && span->state != SPAN_SACKED; i++) {
            struct seq_range block = blocks[i];
            if (!seq_before(block.start, span->end) || !seq_after(block.end, span->start))
                continue;
            if (seq_after(block.start, span->start)) {
                split(flight, pool, span, block.start);
                continue;
            }
            if (seq_before(block.end, span->end) && !split(flight, pool, span, block.end))
                continue;
            note_arrival(flight, span, span->end, delivery);
            if (flight->sacked == 0 || seq_after(span->end, flight->sacked_end))
                flight->sacked_end = span->end;
            set_state(flight, span, SPAN_SACKED);
        }
    }
    merge(flight, pool);
}

// RFC 8985, 6.2, step 5.
uint64_t flight_detect_loss(struct flight *flight, struct span_pool *pool, uint32_t reorder_us,
                            uint64_t now_us)
{
    uint64_t next_us = NEVER;
    for (struct span *span = flight->first; span != NULL; span = span->next) {
        if (span->state != SPAN_SENT || !sent_before_newest(flight, span->sent_us, span->end))
            continue;
        uint64_t lost_at_us = span->sent_us + flight->newest_rtt_us + reorder_us;
        if (lost_at_us <= now_us)
            set_state(flight, span, SPAN_LOST);
        else
            next_us = MIN(next_us, lost_at_us);
    }
    merge(flight, pool);
    return next_us;
}

void flight_lose_first(struct flight *flight, struct span_pool *pool, uint32_t length)
{
    struct span *span = flight->first;
    if (span->end - span->start > length)
        split(flight, pool, span, span->start + length);
    set_state(flight, span, SPAN_LOST);
}

void flight_lose_all(struct flight *flight, struct span_pool *pool)
{
    for (struct span *span = flight->first; span != NULL; span = span->next) {
        // Its ACK, when it comes, will say nothing of the round trip.
        span->was_resent |= span->state == SPAN_SACKED;
        set_state(flight, span, SPAN_LOST);
    }
    merge(flight, pool);
}

void flight_forget_losses(struct flight *flight)
{
    for (struct span *span = flight->first; span != NULL; span = span->next) {
        if (span->state == SPAN_LOST)
            set_state(flight, span, SPAN_SENT);
    }
}

struct span *flight_first_lost(const struct flight *flight)
{
    struct span *span = flight->first;
    while (span != NULL && span->state != SPAN_LOST)
        span = span->next;
    return span;
}

struct span *flight_last_unsacked(const struct flight *flight)
{
    struct span *found = NULL;
    for (struct span *span = flight->first; span != NULL; span = span->next) {
        if (span->state != SPAN_SACKED)
            found = span;
    }
    return found;
}

void flight_resent(struct flight *flight, struct span_pool *pool, struct span *span,
                   struct seq_range range, uint64_t now_us)
{
    // If a split fails, more counts as resent than was. It will be found lost again.
    if (range.start != span->start && split(flight, pool, span, range.start))
        span = span->next;
    if (range.end != span->end)
        split(flight, pool, span, range.end);
    set_state(flight, span, SPAN_SENT);
    span->was_resent = true;
    span->sent_us = now_us;
}

void flight_clear(struct flight *flight, struct span_pool *pool)
{
    if (flight->first != NULL)
        flight_acknowledge(flight, pool, flight->last->end, &(struct delivery){0});
}
