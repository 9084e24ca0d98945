#include "net/tcp_recovery.h"

#define DUPLICATE_THRESHOLD 3
#define MAX_REORDER_STEPS 16

static void enter_phase(struct connection *connection, enum tcp_phase phase)
{
    connection->phase = phase;
    connection->recover = connection->snd_nxt;
    connection->has_probe_out = false;
    connection->owes_resend = true;
}

// RFC 8985, 6.2, step 4.
static uint32_t reorder_window_us(const struct connection *connection)
{
    const struct flight *flight = &connection->flight;
    if (!flight->has_reordered && (connection->phase != PHASE_OPEN ||
                                   flight->sacked >= DUPLICATE_THRESHOLD * connection->mss))
        return 0;
    uint64_t window_us = (uint64_t)flight->min_rtt_us * (1 + connection->reorder_steps) / 4;
    return MIN(window_us, round_trip_us(&connection->round_trip));
}

void tcp_detect_loss(struct tcp *tcp, struct connection *connection)
{
    struct flight *flight = &connection->flight;
    connection->reorder_at_us = NEVER;
    if (connection->has_sack && (flight->sacked > 0 || connection->phase != PHASE_OPEN))
        connection->reorder_at_us = flight_detect_loss(
            flight, &tcp->spans, reorder_window_us(connection), tcp->iface->now_us);
    if (flight->lost == 0)
        return;
    if (connection->phase == PHASE_OPEN) {
        COUNT(tcp->iface, tcp_recoveries);
        congestion_cut(&connection->congestion, connection->mss);
        enter_phase(connection, PHASE_RECOVERY);
    }
    connection_wake(tcp, connection);
}

// RFC 2883, 4: the first block is a duplicate if the ACK or the second block covers it.
static bool reports_duplicate(const struct segment *segment)
{
    const struct seq_range *blocks = segment->sacks;
    return segment->sack_count > 0 &&
           (seq_before(blocks[0].start, segment->ack) ||
            (segment->sack_count > 1 && !seq_before(blocks[0].start, blocks[1].start) &&
             !seq_after(blocks[0].end, blocks[1].end)));
}

static void take_sacks(struct tcp *tcp, struct connection *connection,
                       const struct segment *segment, struct delivery *delivery)
{
    if (reports_duplicate(segment)) {
        // Either a probe was needless (RFC 8985, 7.4.2), or we took reordering for loss.
        if (!connection->has_probe_out && connection->reorder_steps < MAX_REORDER_STEPS)
            connection->reorder_steps++;
        connection->has_probe_out = false;
    }
    struct seq_range blocks[TCP_MAX_SACK_BLOCKS];
    unsigned count = 0;
    for (unsigned i = 0; i < segment->sack_count; i++) {
        uint32_t start = segment->sacks[i].start - connection->snd_una;
        uint32_t end = segment->sacks[i].end - connection->snd_una;
        if (start > 0 && start < end && end <= connection_in_flight(connection))
            blocks[count++] = segment->sacks[i];
    }
    if (count > 0)
        flight_sack(&connection->flight, &tcp->spans, blocks, count, delivery);
}

// For a peer without SACK: fast retransmit (RFC 5681, 3.2).
static void count_duplicate_ack(struct tcp *tcp, struct connection *connection,
                                const struct segment *segment)
{
    if (connection->flight.first == NULL || segment_end(segment) != segment->seq ||
        (uint32_t)segment->window << connection->snd_scale != connection->snd_wnd ||
        connection->duplicate_acks == UINT8_MAX)
        return;
    if (++connection->duplicate_acks == DUPLICATE_THRESHOLD && connection->phase == PHASE_OPEN)
        flight_lose_first(&connection->flight, &tcp->spans, connection->mss);
}

static void review_phase(struct tcp *tcp, struct connection *connection,
                         const struct segment *segment)
{
    // RFC 3522: an echo from before the timeout shows that the first copy arrived.
    if (connection->may_undo && segment->has_timestamp &&
        seq_before(segment->echo, connection->undo_timestamp)) {
        COUNT(tcp->iface, tcp_spurious_timeouts);
        congestion_undo_cut(&connection->congestion);
        flight_forget_losses(&connection->flight);
        connection->phase = PHASE_OPEN;
    }
    connection->may_undo = false;

    if (connection->phase != PHASE_OPEN && !seq_before(segment->ack, connection->recover)) {
        connection->phase = PHASE_OPEN;
    } else if (connection->phase == PHASE_RECOVERY && !connection->has_sack) {
        // RFC 6582, 3.2: a partial ACK points at the next hole.
        flight_lose_first(&connection->flight, &tcp->spans, connection->mss);
        connection->owes_resend = true;
    }
    // RFC 8985, 7.4.2: no duplicate was reported, so the probe made up for a loss.
    if (connection->has_probe_out && seq_after(segment->ack, connection->probe_end)) {
        connection->has_probe_out = false;
        congestion_cut(&connection->congestion, connection->mss);
    }
}

static void advance(struct tcp *tcp, struct connection *connection, const struct segment *segment,
                    struct delivery *delivery)
{
    struct byte_queue *out = &connection->stream.out;
    uint32_t acknowledged = segment->ack - connection->snd_una;
    flight_acknowledge(&connection->flight, &tcp->spans, segment->ack, delivery);
    byte_queue_drop(out, MIN(acknowledged, out->length)); // a FIN is not in the queue
    connection->snd_una = segment->ack;
    connection->progress_us = delivery->now_us;
    connection->timeouts = 0;
    connection->duplicate_acks = 0;
    review_phase(tcp, connection, segment);
}

static void update_window(struct tcp *tcp, struct connection *connection,
                          const struct segment *segment)
{
    uint32_t window = (uint32_t)segment->window << connection->snd_scale;
    if (connection->snd_wnd == 0 && window > 0 && connection->timeouts > 0) {
        // Those were probes. Whatever was sent into the shut window is gone.
        connection->timeouts = 0;
        connection->progress_us = tcp->iface->now_us;
        flight_lose_all(&connection->flight, &tcp->spans);
    }
    tcp_set_send_window(connection, segment->seq, window);
}

void tcp_take_ack(struct tcp *tcp, struct connection *connection, const struct segment *segment)
{
    struct delivery delivery = {.now_us = tcp->iface->now_us};
    bool advances = segment->ack != connection->snd_una;
    if (advances)
        advance(tcp, connection, segment, &delivery);
    else if (!connection->has_sack)
        count_duplicate_ack(tcp, connection, segment);
    if (segment->sack_count > 0 && connection->has_sack)
        take_sacks(tcp, connection, segment, &delivery);
    // RFC 9293, 3.10.7.4: an older segment does not set the window.
    if (advances || !seq_before(segment->seq, connection->snd_wl1))
        update_window(tcp, connection, segment);

    if (delivery.bytes > 0) {
        connection->probes = 0;
        connection->owes_probe = false;
        if (delivery.rtt_us > 0 && !delivery.has_resent)
            tcp_sample_rtt(connection, delivery.rtt_us);
        if (tcp->iface->offload == OFFLOAD_ON_TRIAL)
            iface_judge_offload(tcp->iface, delivery.rtt_us > 0);
    }
    tcp_detect_loss(tcp, connection);
    if (delivery.bytes > 0 && connection->is_window_limited && connection->phase != PHASE_RECOVERY)
        congestion_grow(&connection->congestion, delivery.bytes, connection->mss,
                        round_trip_us(&connection->round_trip), delivery.now_us);
    if (connection->stream.out.length > connection_in_flight(connection) ||
        (connection->state >= TCP_STATE_FIN_WAIT_1 && !connection->has_sent_fin))
        connection_wake(tcp, connection);
}

// RFC 6298, 5.4, and RFC 5681, 3.1.
void tcp_time_out(struct tcp *tcp, struct connection *connection)
{
    COUNT(tcp->iface, tcp_timeouts);
    if (connection->phase == PHASE_OPEN) {
        congestion_cut(&connection->congestion, connection->mss);
        connection->may_undo = connection->has_timestamps;
        connection->undo_timestamp = connection_timestamp(tcp, connection);
    }
    connection->congestion.window = connection->mss;
    connection->duplicate_acks = 0;
    connection->reorder_at_us = NEVER;
    flight_lose_all(&connection->flight, &tcp->spans);
    enter_phase(connection, PHASE_TIMEOUT);
    connection_wake(tcp, connection);
}

// RFC 1191. The floor keeps a forged message from making segments tiny (RFC 5927, 7).
void tcp_lower_path_mtu(struct tcp *tcp, struct connection *connection, uint32_t mtu)
{
    uint32_t mss = MAX(mtu, NET_MIN_MTU) - IP_HEADER_SIZE - TCP_HEADER_SIZE -
                   (connection->has_timestamps ? TCP_TIMESTAMP_SIZE : 0);
    if (connection_is_opening(connection) || mss >= connection->mss)
        return;
    COUNT(tcp->iface, icmp_path_mtu_cuts);
    connection->mss = mss;
    // The loss says nothing of congestion, so the window stays.
    flight_lose_all(&connection->flight, &tcp->spans);
    enter_phase(connection, PHASE_RECOVERY);
    connection_wake(tcp, connection);
}
