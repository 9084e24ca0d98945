#include "net/tcp_output.h"

#include "net/tcp_deadlines.h"

// A connection sends this many frames and goes to the back of the queue.
#define TURN_FRAMES 16
// A flush ends after this many frames, or after the smaller number once all have had a turn.
#define FLUSH_FRAMES 256
#define FLUSH_BULK_FRAMES 64
// Long enough for a reply from another core, and too short to hold up a peer that uses Nagle's
// rule.
#define ACK_DELAY_US 200

struct turn {
    struct tcp *tcp;
    struct connection *connection;
    unsigned frames_left;
    bool is_starved; // of frames
};

// What a heavy stream gets for each step of the stride. A local peer's frames cost us far more.
static uint32_t stride_window(const struct tcp *tcp)
{
    return tcp->stride * (tcp->iface->config.is_local ? 8U << 10 : 32U << 10);
}

static unsigned stride_frames(const struct tcp *tcp)
{
    return MIN(tcp->stride * (tcp->iface->config.is_local ? 1 : 2), TURN_FRAMES);
}

// A sender that has filled the window behind a gap learns that its resend was lost only from a
// timeout, unless it can send something newer.
static uint32_t room_past_gap(const struct tcp *tcp, const struct connection *connection)
{
    return tcp->iface->now_us >= connection->heard_us + ACK_REPEAT_US ? 4U * connection->mss : 0;
}

ALWAYS_INLINE uint16_t window_to_offer(const struct tcp *tcp, const struct connection *connection)
{
    uint32_t window = tcp->receive_window;
    if (UNLIKELY(connection->is_paused))
        window = 0;
    else if (UNLIKELY(connection->stream.is_heavy) && tcp->stride > 0)
        window = MIN(window, stride_window(tcp));
    else if (UNLIKELY(connection->reassembly.first != NULL))
        window += room_past_gap(tcp, connection);
    window = MAX(window, connection->rcv_edge - connection->rcv_nxt); // it never shrinks
    return MIN(window >> connection->rcv_scale, UINT16_MAX);
}

ALWAYS_INLINE void start_header(const struct tcp *tcp, const struct connection *connection,
                                struct header *header, uint32_t seq, uint8_t flags)
{
    header->flow = connection->flow;
    header->next_hop = &connection->next_hop;
    header->seq = seq;
    header->ack = connection->rcv_nxt;
    header->window = window_to_offer(tcp, connection);
    header->flags = flags;
    header->option_words = 0;
    if (connection->has_timestamps)
        header_add_timestamp(header, connection_timestamp(tcp, connection),
                             connection->timestamp_recent);
}

ALWAYS_INLINE void note_ack_sent(struct connection *connection, uint16_t window)
{
    uint32_t edge = connection->rcv_nxt + ((uint32_t)window << connection->rcv_scale);
    if (seq_after(edge, connection->rcv_edge))
        connection->rcv_edge = edge;
    connection->rcv_acked = connection->rcv_nxt;
    connection->owes_ack_now = false;
    connection->is_ack_delayed = false;
}

// Until ARP answers, the address that we have serves: at first, the one that the SYN came from.
ALWAYS_INLINE void refresh_next_hop(struct tcp *tcp, struct connection *connection)
{
    if (UNLIKELY(connection->neighbour_epoch != tcp->neighbours->epoch)) {
        connection->neighbour_epoch = tcp->neighbours->epoch;
        neighbours_refresh(tcp->neighbours, connection->flow.peer, &connection->next_hop);
    }
}

// Only bare ACKs carry SACK blocks, so that data segments are all of one size.
bool tcp_send_ack(struct tcp *tcp, struct connection *connection)
{
    struct header header;
    start_header(tcp, connection, &header, connection->snd_nxt, ACK);
    if (connection->has_sack) {
        struct seq_range blocks[1 + TCP_MAX_SACK_BLOCKS] = {connection->duplicate};
        unsigned count = connection->duplicate.start != connection->duplicate.end;
        count += reassembly_blocks(&connection->reassembly, blocks + count);
        header_add_sacks(&header, blocks, count);
    }
    if (!header_send(tcp->iface, &header))
        return false;
    COUNT(tcp->iface, tcp_pure_acks);
    note_ack_sent(connection, header.window);
    connection->owes_sack = false;
    connection->duplicate = (struct seq_range){0};
    return true;
}

void tcp_send_probe(struct tcp *tcp, struct connection *connection)
{
    struct header header;
    refresh_next_hop(tcp, connection);
    start_header(tcp, connection, &header, connection->snd_una - 1, ACK);
    header_send(tcp->iface, &header);
}

void tcp_send_reset(struct tcp *tcp, struct connection *connection)
{
    if (connection->state == TCP_STATE_SYN_SENT || connection->state == TCP_STATE_TIME_WAIT)
        return;
    struct header header;
    start_header(tcp, connection, &header, connection->snd_nxt, RST | ACK);
    if (header_send(tcp->iface, &header))
        COUNT(tcp->iface, tcp_resets_sent);
}

static bool send_syn(struct tcp *tcp, struct connection *connection)
{
    bool is_first = connection->state == TCP_STATE_SYN_SENT;
    // Forged SYNs must not cause ARP requests, so an answer goes back the way its SYN came.
    if (!connection->is_passive &&
        !neighbours_resolve(tcp->neighbours, connection->flow.peer, &connection->next_hop)) {
        connection_move(tcp, connection, QUEUE_UNRESOLVED);
        return true;
    }
    struct header header;
    start_header(tcp, connection, &header, connection->snd_una, is_first ? SYN : SYN | ACK);
    header.window = tcp_syn_window(tcp);
    header_add_offer(&header,
                     (struct syn_options){
                         .mss = tcp_local_mss(tcp),
                         .scale = connection->has_scale ? tcp->receive_scale : TCP_NO_SCALE,
                         .sack = connection->has_sack,
                     });
    if (!header_send(tcp->iface, &header))
        return false;
    connection->owes_ack_now = false;
    // Only the answer to a SYN that was sent once measures the round trip.
    connection->sent_us = connection->sent_us == 0 ? tcp->iface->now_us : NEVER;
    return true;
}

ALWAYS_INLINE uint64_t copy_payload(struct byte_cursor *cursor, char *to, uint32_t length,
                                    bool offload)
{
    if (offload) {
        byte_cursor_copy(cursor, to, length);
        return 0;
    }
    if (LIKELY(length > 0 && cursor->chunk->end - cursor->at >= length)) {
        cursor->at += length;
        return checksum_copy(to, cursor->chunk->data + cursor->at - length, length);
    }
    byte_cursor_copy(cursor, to, length);
    return checksum_sum(to, length);
}

// Sends as much of `range` as the turn allows, and returns where it stopped. The sequence number
// after the last byte of `out` stands for the FIN.
ALWAYS_INLINE uint32_t send_range(struct turn *turn, struct seq_range range, bool offload)
{
    struct iface *iface = turn->tcp->iface;
    struct connection *connection = turn->connection;
    const struct byte_queue *out = &connection->stream.out;
    size_t offset = range.start - connection->snd_una;
    struct byte_cursor cursor = offset == 0 && out->head != NULL
                                    ? (struct byte_cursor){out->head, out->head->start}
                                    : byte_queue_seek(out, offset);
    struct header header;
    start_header(turn->tcp, connection, &header, range.start, ACK);

    while (header.seq != range.end && turn->frames_left > 0) {
        struct rte_mbuf *frame = iface_new_frame(iface);
        if (UNLIKELY(frame == NULL)) {
            turn->is_starved = true;
            break;
        }
        uint32_t left = range.end - header.seq;
        uint32_t length = MIN(MIN(left, connection->mss), out->length - offset);
        offset += length;
        bool is_last = offset == out->length;
        bool has_fin = is_last && left > length;
        // A receiver that joins segments (GRO) passes them on at a PSH, so each train ends in one.
        bool ends_train = is_last || left == length || turn->frames_left == 1;
        header.flags = ACK | (ends_train && length > 0 ? PSH : 0) | (has_fin ? FIN : 0);
        char *payload = iface_ip_payload(iface, frame) + header_size(&header);
        uint64_t sum = copy_payload(&cursor, payload, length, offload);
        header_send_with(iface, &header, frame, length, sum, offload);
        header.seq += length + has_fin;
        turn->frames_left--;
    }
    if (header.seq != range.start) {
        note_ack_sent(connection, header.window);
        connection->sent_us = iface->now_us;
        connection->owes_probe = false;
    }
    return header.seq;
}

// What the congestion window has room for (RFC 6675's "pipe"). A probe may exceed it.
ALWAYS_INLINE uint32_t congestion_room(const struct connection *connection)
{
    uint32_t in_flight = connection_in_flight(connection);
    uint32_t gone = connection->flight.sacked + connection->flight.lost +
                    connection->duplicate_acks * connection->mss;
    uint32_t pipe = in_flight - MIN(gone, in_flight);
    if (pipe < connection->congestion.window)
        return MAX(connection->congestion.window - pipe, connection->mss);
    return connection->owes_probe ? connection->mss : 0;
}

static uint32_t whole_segments(const struct connection *connection, uint32_t bytes)
{
    CHECK(connection->mss > 0);
    return bytes - bytes % connection->mss;
}

static bool resend(struct turn *turn, struct span *span, struct seq_range range)
{
    struct tcp *tcp = turn->tcp;
    unsigned frames_before = turn->frames_left;
    range.end = send_range(turn, range, tcp->iface->offload == OFFLOAD_PROVEN);
    if (range.end == range.start)
        return false;
    counter_add(&tcp->iface->counters.tcp_retransmits, frames_before - turn->frames_left);
    flight_resent(&turn->connection->flight, &tcp->spans, span, range, tcp->iface->now_us);
    return true;
}

static NEVER_INLINE void resend_lost(struct turn *turn)
{
    struct connection *connection = turn->connection;
    while (connection->flight.lost > 0) {
        uint32_t room = whole_segments(connection, congestion_room(connection));
        if (room == 0 && !connection->owes_resend) {
            connection->is_window_limited = true;
            return;
        }
        struct span *span = flight_first_lost(&connection->flight);
        uint32_t length = MIN(span->end - span->start, MAX(room, connection->mss));
        if (!resend(turn, span, (struct seq_range){span->start, span->start + length}))
            return;
        connection->owes_resend = false;
    }
}

// RFC 8985, 7.3: with nothing new to send, a probe repeats the last segment.
static NEVER_INLINE void resend_tail(struct turn *turn)
{
    struct connection *connection = turn->connection;
    struct span *span = flight_last_unsacked(&connection->flight);
    if (span == NULL) {
        connection->owes_probe = false;
        return;
    }
    uint32_t length = MIN(span->end - span->start, connection->mss);
    if (resend(turn, span, (struct seq_range){span->end - length, span->end}) &&
        connection->phase == PHASE_OPEN) {
        connection->has_probe_out = true;
        connection->probe_end = connection->snd_nxt;
    }
}

ALWAYS_INLINE void send_new(struct turn *turn)
{
    struct tcp *tcp = turn->tcp;
    struct connection *connection = turn->connection;
    if (connection->has_sent_fin || !flight_can_grow(&connection->flight, &tcp->spans))
        return;
    uint32_t in_flight = connection_in_flight(connection);
    size_t unsent = connection->stream.out.length - in_flight;
    uint32_t peer_room = connection->snd_wnd - MIN(in_flight, connection->snd_wnd);
    uint32_t own_room = congestion_room(connection);
    uint32_t room = MIN(peer_room, own_room);
    connection->is_window_limited = unsent > own_room && own_room <= peer_room;

    bool has_fin = connection->state >= TCP_STATE_FIN_WAIT_1 && unsent <= room;
    uint32_t length = unsent;
    // RFC 9293, 3.8.6.2.1: no small segment just to fill a window, while an ACK is on its way.
    if (UNLIKELY(unsent > room))
        length = in_flight == 0 && room < connection->mss ? room : whole_segments(connection, room);
    struct seq_range range = {connection->snd_nxt, connection->snd_nxt + length + has_fin};
    if (range.start == range.end)
        return;

    uint32_t end = send_range(turn, range, tcp->iface->offload != OFFLOAD_OFF);
    if (UNLIKELY(end == range.start))
        return;
    flight_sent(&connection->flight, &tcp->spans, (struct seq_range){range.start, end},
                tcp->iface->now_us);
    if (in_flight == 0)
        connection->progress_us = tcp->iface->now_us;
    connection->snd_nxt = end;
    connection->has_sent_fin = has_fin && end == range.end;
}

// For an ACK that found no data to ride on. RFC 9293, 3.8.6.3.
static NEVER_INLINE void settle_ack(struct turn *turn)
{
    struct tcp *tcp = turn->tcp;
    struct connection *connection = turn->connection;
    if (!connection->is_ack_delayed) {
        connection->is_ack_delayed = true;
        connection->ack_at_us = tcp->iface->now_us + ACK_DELAY_US;
    }
    bool may_wait = connection->rcv_nxt - connection->rcv_acked < 2U * connection->mss ||
                    (connection->stream.is_ignored && tcp->stride > 0);
    if (connection->owes_ack_now || connection->owes_sack || !may_wait ||
        tcp->iface->now_us >= connection->ack_at_us) {
        turn->is_starved |= !tcp_send_ack(tcp, connection);
        turn->frames_left -= turn->frames_left > 0;
    } else {
        connection_move(tcp, connection, QUEUE_DELAYED_ACK);
    }
}

// The counterpart of header prediction: one short reply on a connection with nothing else to do.
// False if this is not such a case.
ALWAYS_INLINE bool send_lone_reply(struct tcp *tcp, struct connection *connection)
{
    struct iface *iface = tcp->iface;
    const struct chunk *chunk = connection->stream.out.head;
    size_t length = connection->stream.out.length;
    if (connection->state != TCP_STATE_ESTABLISHED || connection->flight.first != NULL ||
        length == 0 || chunk->next != NULL || length > MIN(connection->mss, connection->snd_wnd) ||
        !connection->has_timestamps || connection->owes_sack ||
        connection->neighbour_epoch != tcp->neighbours->epoch)
        return false;
    struct header header;
    start_header(tcp, connection, &header, connection->snd_nxt, ACK | PSH);
    struct rte_mbuf *frame = iface_new_frame(iface);
    if (UNLIKELY(frame == NULL))
        return false;

    note_ack_sent(connection, header.window);
    connection->is_window_limited = false;
    connection->snd_nxt += length;
    connection->sent_us = iface->now_us;
    connection->progress_us = iface->now_us;
    flight_sent(&connection->flight, &tcp->spans,
                (struct seq_range){header.seq, connection->snd_nxt}, iface->now_us);
    char *payload = iface_ip_payload(iface, frame) + header_size(&header);
    uint64_t sum = checksum_copy(payload, chunk->data + chunk->start, length);
    header_send_with(iface, &header, frame, length, sum, iface->offload != OFFLOAD_OFF);
    // Neither a probe nor a timeout comes sooner than this.
    if (connection->timer.at_us > iface->now_us + PEER_ACK_DELAY_US + MIN_PROBE_US)
        connection_watch_flight(tcp, connection);
    return true;
}

static NEVER_INLINE void take_turn(struct turn *turn)
{
    struct connection *connection = turn->connection;
    if (UNLIKELY(connection_is_opening(connection))) {
        if (connection->owes_ack_now) {
            turn->is_starved = !send_syn(turn->tcp, connection);
            turn->frames_left--;
        }
        return;
    }
    refresh_next_hop(turn->tcp, connection);
    if (UNLIKELY(connection->flight.lost > 0))
        resend_lost(turn);
    if (LIKELY(connection->flight.lost == 0))
        send_new(turn);
    if (UNLIKELY(connection->owes_probe))
        resend_tail(turn);
    if (connection->rcv_acked != connection->rcv_nxt || connection->owes_ack_now ||
        connection->owes_sack)
        settle_ack(turn);
    connection_watch_flight(turn->tcp, connection);
}

static void wake_waiters(struct tcp *tcp)
{
    struct connection *connection;
    while ((connection = TAILQ_FIRST(&tcp->queues[QUEUE_DELAYED_ACK])) != NULL &&
           connection->ack_at_us <= tcp->iface->now_us)
        connection_wake(tcp, connection);
    if (tcp->unresolved_epoch == tcp->neighbours->epoch)
        return;
    tcp->unresolved_epoch = tcp->neighbours->epoch;
    while ((connection = TAILQ_FIRST(&tcp->queues[QUEUE_UNRESOLVED])) != NULL)
        connection_wake(tcp, connection);
}

bool tcp_flush(struct tcp *tcp)
{
    wake_waiters(tcp);
    struct connection_list *ready = &tcp->queues[QUEUE_READY];
    const struct connection *first_repeat = NULL;
    const struct connection *first_put_off = NULL;
    bool puts_off = tcp->stride > 0 && !tcp->owes_heavy_turn;
    unsigned limit = FLUSH_FRAMES;
    for (unsigned frames = 0; !TAILQ_EMPTY(ready);) {
        struct connection *connection = TAILQ_FIRST(ready);
        if (connection == first_repeat)
            limit = tcp->stride > 0 ? 0 : FLUSH_BULK_FRAMES;
        if (frames >= limit)
            break;
        connection_move(tcp, connection, QUEUE_NONE);
        // Heavy streams go to the back once, so that the others' replies leave first.
        if (UNLIKELY(connection->stream.is_heavy)) {
            tcp->owes_heavy_turn = puts_off &= connection != first_put_off;
            if (puts_off) {
                connection_wake(tcp, connection);
                first_put_off = first_put_off != NULL ? first_put_off : connection;
                continue;
            }
        }
        if (LIKELY(send_lone_reply(tcp, connection))) {
            frames++;
            continue;
        }
        unsigned allowed = tcp->stride > 0 && stream_is_bulk(&connection->stream)
                               ? stride_frames(tcp)
                               : TURN_FRAMES;
        struct turn turn = {tcp, connection, allowed, false};
        take_turn(&turn);
        frames += allowed - turn.frames_left;
        if (UNLIKELY(turn.is_starved)) {
            connection_wake(tcp, connection);
            return false;
        }
        if (turn.frames_left == 0) {
            connection_wake(tcp, connection);
            first_repeat = first_repeat != NULL ? first_repeat : connection;
        }
    }
    return true;
}

uint64_t tcp_flush_deadline(const struct tcp *tcp)
{
    if (!TAILQ_EMPTY(&tcp->queues[QUEUE_READY]))
        return 0;
    const struct connection *delayed = TAILQ_FIRST(&tcp->queues[QUEUE_DELAYED_ACK]);
    return delayed != NULL ? delayed->ack_at_us : NEVER;
}
