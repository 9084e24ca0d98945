// When a connection next needs attention. Deadlines are worked out from its state, never stored,
// and it has one timer, which is moved only when a deadline comes nearer.
#pragma once

#include "net/connection.h"

#define ACK_REPEAT_US US_PER_MS
#define MAX_LOSS_PROBES 5
#define MIN_PROBE_US (2 * US_PER_MS)
// A peer with a gap holds no ACK back for long, and a probe that is new data wastes nothing.
#define MIN_EARLY_PROBE_US 250
// A lone segment may wait for the peer's delayed ACK, which takes 40 ms on Linux.
#define PEER_ACK_DELAY_US (50 * US_PER_MS)

// RFC 5961, 7. The limit is each connection's own, since a shared one leaks sequence numbers.
#define CHALLENGE_INTERVAL_MS 100

#define KEEPALIVE_IDLE_US (120 * US_PER_SECOND)
#define KEEPALIVE_INTERVAL_US (15 * US_PER_SECOND)
#define SILENCE_LIMIT_US (180 * US_PER_SECOND)
#define CLOSE_LIMIT_US (60 * US_PER_SECOND)
// Each byte that arrives puts that limit off, so a peer that reads a kilobyte a second gets all.
#define CLOSE_CREDIT_US_PER_BYTE US_PER_MS
#define TIME_WAIT_US (60 * US_PER_SECOND)
// How long segments beyond a gap may keep their mbufs while the gap does not move.
#define GAP_LIMIT_US (30 * US_PER_SECOND)

// For the SYN, for data in flight, and for probes of a shut window.
ALWAYS_INLINE uint64_t deadline_of_timeout(const struct connection *connection)
{
    bool is_shut_out = connection->snd_wnd == 0 && connection->stream.out.length > 0;
    if (connection_in_flight(connection) == 0 && !is_shut_out)
        return NEVER;
    return connection->progress_us +
           round_trip_timeout_us(&connection->round_trip, connection->timeouts);
}

// RFC 8985, 7.2. As in QUIC (RFC 9002, 6.2), a probe is repeated, and also guards a recovery.
ALWAYS_INLINE uint64_t deadline_of_probe(const struct connection *connection)
{
    if (connection->flight.first == NULL || !connection->has_sack || connection->timeouts > 0 ||
        connection->probes == MAX_LOSS_PROBES || connection->round_trip.smoothed_x8 == 0)
        return NEVER;
    bool is_early = connection->phase != PHASE_OPEN || connection->is_window_limited;
    uint64_t wait_us = MAX(2 * (uint64_t)round_trip_us(&connection->round_trip),
                           is_early ? MIN_EARLY_PROBE_US : MIN_PROBE_US);
    if (connection_in_flight(connection) <= connection->mss && connection->phase == PHASE_OPEN)
        wait_us += PEER_ACK_DELAY_US;
    return MAX(connection->sent_us, connection->progress_us) + (wait_us << connection->probes);
}

// A sender in recovery has no loss probe, so losing the one ACK for its burst would cost it a
// whole timeout.
static inline uint64_t deadline_of_repeat(const struct connection *connection)
{
    return connection->repeats_ack ? connection->heard_us + ACK_REPEAT_US : NEVER;
}

static inline uint64_t deadline_of_keepalive(const struct connection *connection)
{
    return MAX(connection->heard_us + KEEPALIVE_IDLE_US,
               connection->keepalive_sent_us + KEEPALIVE_INTERVAL_US);
}

static inline uint64_t deadline_of_gap(const struct connection *connection)
{
    return connection->reassembly.first != NULL ? connection->gap_since_us + GAP_LIMIT_US : NEVER;
}

// Enough after sending, which brings no other deadline nearer.
ALWAYS_INLINE void connection_watch_flight(struct tcp *tcp, struct connection *connection)
{
    uint64_t timeout_us = deadline_of_timeout(connection);
    uint64_t probe_us = deadline_of_probe(connection);
    timer_bring_forward(&tcp->wheel, &connection->timer, MIN(timeout_us, probe_us));
}

static inline void connection_watch(struct tcp *tcp, struct connection *connection)
{
    uint64_t at_us = MIN(connection->close_by_us, connection->reorder_at_us);
    at_us = MIN(at_us, MIN(deadline_of_gap(connection), deadline_of_repeat(connection)));
    if (connection->state != TCP_STATE_TIME_WAIT)
        at_us = MIN(at_us, deadline_of_keepalive(connection));
    connection_watch_flight(tcp, connection);
    timer_bring_forward(&tcp->wheel, &connection->timer, at_us);
}
