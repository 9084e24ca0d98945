#include "net/tcp_input.h"

#include <errno.h>
#include <rte_prefetch.h>

#include "net/tcp_deadlines.h"
#include "net/tcp_open.h"
#include "net/tcp_output.h"
#include "net/tcp_recovery.h"

#define HOT_CACHE_LINES 4
#define OWNER_AHEAD 2

// Every callback may close or abort the stream, so `is_owned` is read again after each.
ALWAYS_INLINE void deliver(struct tcp *tcp, struct connection *connection,
                           struct frame_range payload)
{
    connection->rcv_nxt += payload.length;
    connection_wake(tcp, connection);
    while (payload.length > 0 && connection->is_owned)
        STREAM_CALL(tcp->handler, received, &connection->stream, frame_range_next(&payload));
}

ALWAYS_INLINE void tell_drained(struct tcp *tcp, struct connection *connection)
{
    if (connection->stream.wants_drained && connection->is_owned)
        STREAM_CALL(tcp->handler, drained, &connection->stream);
}

// RFC 7323, 4.3.
ALWAYS_INLINE void note_heard(struct tcp *tcp, struct connection *connection,
                              const struct segment *segment)
{
    connection->heard_us = tcp->iface->now_us;
    if (segment->has_timestamp && !seq_after(segment->seq, connection->rcv_acked))
        connection->timestamp_recent = segment->timestamp;
}

// RFC 7323, 5.3. Keepalives renew the timestamp long before it could wrap.
ALWAYS_INLINE bool has_old_timestamp(const struct connection *connection,
                                     const struct segment *segment)
{
    return segment->has_timestamp && connection->has_timestamps &&
           seq_before(segment->timestamp, connection->timestamp_recent);
}

// Header prediction: the next segment in order, which acknowledges all of an untroubled flight.
ALWAYS_INLINE bool is_predicted(const struct tcp *tcp, const struct connection *connection,
                                const struct segment *segment)
{
    const struct span *span = connection->flight.first;
    return connection->state == TCP_STATE_ESTABLISHED && segment->flags == ACK &&
           segment->seq == connection->rcv_nxt && segment->ack == connection->snd_nxt &&
           segment->payload.length <= connection->rcv_edge - connection->rcv_nxt &&
           segment->sack_count == 0 && !has_old_timestamp(connection, segment) &&
           connection->reassembly.first == NULL && connection->phase == PHASE_OPEN &&
           (connection->timeouts | connection->probes | connection->duplicate_acks) == 0 &&
           !connection->has_seen_fin && !connection->has_probe_out &&
           connection->stream.out.length == connection_in_flight(connection) &&
           (span == NULL ||
            (span->next == NULL && span->state == SPAN_SENT && !span->was_resent)) &&
           tcp->iface->offload != OFFLOAD_ON_TRIAL;
}

ALWAYS_INLINE void take_predicted(struct tcp *tcp, struct connection *connection,
                                  const struct segment *segment)
{
    note_heard(tcp, connection, segment);
    tcp_set_send_window(connection, segment->seq,
                        (uint32_t)segment->window << connection->snd_scale);
    struct span *span = connection->flight.first;
    if (span != NULL) {
        tcp_sample_rtt(connection, span_rtt(span, tcp->iface->now_us));
        connection->flight.first = NULL;
        flight_free_span(&connection->flight, &tcp->spans, span);
        connection->snd_una = segment->ack;
        byte_queue_drop(&connection->stream.out, connection->stream.out.length);
        tell_drained(tcp, connection);
    }
    if (segment->payload.length > 0 && connection->state != TCP_STATE_CLOSED)
        deliver(tcp, connection, segment->payload);
}

static void challenge(struct tcp *tcp, struct connection *connection)
{
    if (tcp->now_ms - connection->challenged_ms < CHALLENGE_INTERVAL_MS)
        return;
    connection->challenged_ms = tcp->now_ms;
    connection_ack_now(tcp, connection);
}

// RFC 5681, 4.2. SACK blocks can sum up a burst; a peer without them counts the ACKs.
static void report_disorder(struct tcp *tcp, struct connection *connection)
{
    if (connection_is_opening(connection)) {
        challenge(tcp, connection);
    } else if (connection->has_sack || !tcp_send_ack(tcp, connection)) {
        connection->owes_sack = true;
        connection_wake(tcp, connection);
    }
}

static void report_duplicate(struct tcp *tcp, struct connection *connection,
                             const struct segment *segment)
{
    // Our ACKs may be going to a station that is gone, and no timeout of ours would show it.
    if (!connection_is_opening(connection) &&
        !rte_is_same_ether_addr(frame_sender(segment->payload.frame), &connection->next_hop))
        neighbours_doubt(tcp->neighbours, connection->flow.peer);
    connection->duplicate = (struct seq_range){segment->seq, segment_end(segment)};
    report_disorder(tcp, connection);
}

// A sender that repeats itself always gets an answer. Bare ACKs get few, or two confused ends
// would trade them for ever.
static void answer_unacceptable(struct tcp *tcp, struct connection *connection,
                                const struct segment *segment)
{
    uint32_t end = segment_end(segment);
    if (end == segment->seq || (segment->flags & SYN) != 0)
        challenge(tcp, connection);
    else if (!seq_after(end, connection->rcv_nxt))
        report_duplicate(tcp, connection, segment);
    else
        report_disorder(tcp, connection);
}

// RFC 5961, 3.2: only the exact number resets. So does the one that we last acknowledged, which
// is all that a peer without the connection can know.
static bool take_reset(struct tcp *tcp, struct connection *connection,
                       const struct segment *segment)
{
    if (segment->seq == connection->rcv_nxt || segment->seq == connection->rcv_acked) {
        COUNT(tcp->iface, tcp_resets_received);
        connection_fail(tcp, connection,
                        connection_is_opening(connection) ? ECONNREFUSED : ECONNRESET);
        return true;
    }
    if (segment->seq - connection->rcv_nxt <= connection->rcv_edge - connection->rcv_nxt)
        challenge(tcp, connection);
    return DROP(tcp->iface, tcp_bad_reset);
}

// True only for the SYN-ACK of a simultaneous open, which goes on as an ACK.
static bool take_syn(struct tcp *tcp, struct connection *connection, struct segment *segment)
{
    bool is_half_open = connection->state == TCP_STATE_SYN_RECEIVED;
    if ((is_half_open || connection->state == TCP_STATE_TIME_WAIT) &&
        tcp_reopen(tcp, connection, segment))
        return false;
    if (is_half_open && segment->seq + 1 == connection->rcv_nxt) {
        if ((segment->flags & ACK) == 0) {
            connection_ack_now(tcp, connection);
            return DROP(tcp->iface, tcp_duplicate);
        }
        segment->seq++;
        segment->flags &= ~SYN;
        segment->window >>= connection->snd_scale;
        return true;
    }
    challenge(tcp, connection); // RFC 5961, 4.2
    return DROP(tcp->iface, tcp_bad_syn);
}

// RFC 9293, 3.10.7.4, first check. Touching the window is enough, so that ACKs pass a shut one.
static bool is_acceptable(struct tcp *tcp, struct connection *connection,
                          const struct segment *segment)
{
    if (has_old_timestamp(connection, segment))
        DROP(tcp->iface, tcp_old_timestamp);
    else if (seq_before(segment_end(segment), connection->rcv_nxt))
        DROP(tcp->iface, tcp_duplicate);
    else if (seq_after(segment->seq, connection->rcv_edge))
        DROP(tcp->iface, tcp_out_of_window);
    else
        return true;
    answer_unacceptable(tcp, connection, segment);
    return false;
}

static void enter_time_wait(struct tcp *tcp, struct connection *connection)
{
    connection_set_state(tcp, connection, TCP_STATE_TIME_WAIT);
    connection->close_by_us = tcp->iface->now_us + TIME_WAIT_US;
    connection->repeats_ack = false;
}

static void put_off_close(const struct tcp *tcp, struct connection *connection, size_t delivered)
{
    if (connection->close_by_us != NEVER)
        connection->close_by_us =
            MIN(connection->close_by_us + delivered * CLOSE_CREDIT_US_PER_BYTE,
                tcp->iface->now_us + CLOSE_LIMIT_US);
}

// False if the segment is to go no further.
static bool take_ack(struct tcp *tcp, struct connection *connection, const struct segment *segment)
{
    // RFC 5961, 5.2.
    if (seq_after(segment->ack, connection->snd_nxt) ||
        seq_before(segment->ack, connection->snd_una - connection->max_snd_wnd)) {
        challenge(tcp, connection);
        return DROP(tcp->iface, tcp_bad_ack);
    }
    note_heard(tcp, connection, segment);
    if (seq_before(segment->ack, connection->snd_una))
        return true;
    size_t length_before = connection->stream.out.length;
    tcp_take_ack(tcp, connection, segment);
    if (connection->stream.out.length < length_before) {
        put_off_close(tcp, connection, length_before - connection->stream.out.length);
        tell_drained(tcp, connection);
    }

    if (connection->has_sent_fin && connection_in_flight(connection) == 0) {
        if (connection->state == TCP_STATE_FIN_WAIT_1)
            connection_set_state(tcp, connection, TCP_STATE_FIN_WAIT_2);
        else if (connection->state == TCP_STATE_CLOSING)
            enter_time_wait(tcp, connection);
        else if (connection->state == TCP_STATE_LAST_ACK)
            connection_release(tcp, connection);
    }
    return connection->state != TCP_STATE_CLOSED;
}

static bool is_receiving(const struct connection *connection)
{
    return connection->state == TCP_STATE_ESTABLISHED ||
           connection->state == TCP_STATE_FIN_WAIT_1 || connection->state == TCP_STATE_FIN_WAIT_2;
}

static void take_fin(struct tcp *tcp, struct connection *connection)
{
    connection->rcv_nxt++;
    if (seq_after(connection->rcv_nxt, connection->rcv_edge))
        connection->rcv_edge = connection->rcv_nxt;
    reassembly_clear(&connection->reassembly, &tcp->fragments);
    connection_ack_now(tcp, connection);
    if (connection->state == TCP_STATE_FIN_WAIT_1) {
        connection_set_state(tcp, connection, TCP_STATE_CLOSING);
    } else if (connection->state == TCP_STATE_FIN_WAIT_2) {
        enter_time_wait(tcp, connection);
    } else {
        connection_set_state(tcp, connection, TCP_STATE_CLOSE_WAIT);
        STREAM_CALL(tcp->handler, ended, &connection->stream);
    }
}

static void keep_for_later(struct tcp *tcp, struct connection *connection, uint32_t seq,
                           struct frame_range payload)
{
    report_disorder(tcp, connection);
    if (payload.length == 0)
        return;
    connection->repeats_ack = connection->has_sack;
    if (connection->reassembly.first == NULL)
        connection->gap_since_us = tcp->iface->now_us;
    switch (reassembly_add(&connection->reassembly, &tcp->fragments, seq, payload)) {
    case REASSEMBLY_KEPT:
        COUNT(tcp->iface, tcp_out_of_order);
        break;
    case REASSEMBLY_DUPLICATE:
        DROP(tcp->iface, tcp_duplicate);
        connection->duplicate = (struct seq_range){seq, seq + payload.length};
        break;
    case REASSEMBLY_FULL:
        DROP(tcp->iface, tcp_reassembly_full);
        break;
    }
}

static void take_in_order(struct tcp *tcp, struct connection *connection,
                          struct frame_range payload)
{
    bool fills_gap = connection->reassembly.first != NULL;
    do
        deliver(tcp, connection, payload);
    while (
        reassembly_take(&connection->reassembly, &tcp->fragments, connection->rcv_nxt, &payload));
    if (fills_gap && connection->state != TCP_STATE_CLOSED) {
        connection->gap_since_us = tcp->iface->now_us;
        connection->owes_ack_now = true;
        connection->repeats_ack = connection->has_sack;
        connection->owes_sack |= connection->reassembly.first != NULL;
    }
}

// RFC 9293, 3.10.7.4, seventh and eighth checks.
static void take_text(struct tcp *tcp, struct connection *connection, const struct segment *segment)
{
    struct frame_range payload = segment->payload;
    uint32_t seq = segment->seq;
    uint32_t end = seq + payload.length;
    if (segment_end(segment) == connection->rcv_nxt) {
        DROP(tcp->iface, tcp_duplicate);
        report_duplicate(tcp, connection, segment);
        return;
    }
    if (!is_receiving(connection)) {
        DROP(tcp->iface, tcp_after_fin);
        challenge(tcp, connection);
        return;
    }
    if (seq_before(seq, connection->rcv_nxt)) {
        frame_range_skip(&payload, connection->rcv_nxt - seq);
        seq = connection->rcv_nxt;
    }
    if (seq_after(end, connection->rcv_edge)) {
        DROP(tcp->iface, tcp_out_of_window);
        payload.length -= end - connection->rcv_edge;
        connection_ack_now(tcp, connection);
    } else if ((segment->flags & FIN) != 0) {
        connection->has_seen_fin = true;
        connection->peer_fin_seq = end;
    }

    if (seq != connection->rcv_nxt)
        keep_for_later(tcp, connection, seq, payload);
    else if (payload.length > 0)
        take_in_order(tcp, connection, payload);
    if (connection->has_seen_fin && connection->peer_fin_seq == connection->rcv_nxt &&
        is_receiving(connection))
        take_fin(tcp, connection);
}

static bool take_segment(struct tcp *tcp, struct connection *connection, struct segment *segment)
{
    if (connection->state == TCP_STATE_SYN_SENT)
        return tcp_syn_sent_input(tcp, connection, segment);
    if ((segment->flags & RST) != 0)
        return take_reset(tcp, connection, segment);
    if ((segment->flags & SYN) != 0 && !take_syn(tcp, connection, segment))
        return false;
    if ((segment->flags & ACK) == 0)
        return DROP(tcp->iface, tcp_flags); // RFC 9293, 3.10.7.4, fifth check
    if (!is_acceptable(tcp, connection, segment))
        return false;
    if (connection->state == TCP_STATE_SYN_RECEIVED && !tcp_establish(tcp, connection, segment))
        return false;
    if (!take_ack(tcp, connection, segment))
        return false;
    if (segment_end(segment) != segment->seq)
        take_text(tcp, connection, segment);
    return true;
}

static NEVER_INLINE void take_unpredicted(struct tcp *tcp, struct connection *connection,
                                          struct segment *segment)
{
    if (connection == NULL)
        connection = tcp_listen_input(tcp, segment);
    if (connection == NULL)
        return;
    tcp->current = connection;
    take_segment(tcp, connection, segment);
    if (connection->state != TCP_STATE_CLOSED)
        connection_watch(tcp, connection);
}

void tcp_input(struct tcp *tcp, struct segment *segments, const uint64_t *keys, unsigned count)
{
    void *found[NET_MAX_BURST];
    table_find_many(&tcp->table, keys, count, found);
    for (unsigned i = 0; i < count; i++) {
        for (size_t line = 0; found[i] != NULL && line < HOT_CACHE_LINES; line++)
            rte_prefetch0((char *)found[i] + line * CACHE_LINE);
    }

    uint32_t changes = tcp->table_changes;
    for (unsigned i = 0; i < count; i++) {
        if (i + OWNER_AHEAD < count && found[i + OWNER_AHEAD] != NULL)
            stream_prefetch_owner(&((struct connection *)found[i + OWNER_AHEAD])->stream);
        struct segment *segment = &segments[i];
        struct connection *connection = found[i];
        if (UNLIKELY(tcp->table_changes != changes))
            connection = connection_find(tcp, segment->flow);
        tcp->current = connection;
        if (LIKELY(connection != NULL && is_predicted(tcp, connection, segment)))
            take_predicted(tcp, connection, segment);
        else
            take_unpredicted(tcp, connection, segment);
    }
}
