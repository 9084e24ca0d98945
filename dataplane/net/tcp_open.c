#include "net/tcp_open.h"

#include <errno.h>

#include "net/tcp_deadlines.h"
#include "net/tcp_output.h"
#include "net/tcp_recovery.h"

#define FIRST_LOCAL_PORT 1024
#define LOCAL_PORT_COUNT (65536 - FIRST_LOCAL_PORT)

// Takes the peer's side of the handshake. `seq` is the number after its SYN.
static void synchronise(struct tcp *tcp, struct connection *connection,
                        const struct segment *segment, uint32_t seq, struct syn_options offer)
{
    connection->rcv_nxt = seq;
    connection->rcv_acked = seq;
    connection->rcv_edge = seq + tcp_syn_window(tcp);
    connection->has_timestamps = segment->has_timestamp;
    connection->timestamp_recent = segment->timestamp;
    connection->has_sack = offer.sack;
    connection->has_scale = offer.scale != TCP_NO_SCALE;
    connection->snd_scale = connection->has_scale ? offer.scale : 0;
    connection->rcv_scale = connection->has_scale ? tcp->receive_scale : 0;
    connection->mss =
        MIN(offer.mss, tcp_local_mss(tcp)) - (connection->has_timestamps ? TCP_TIMESTAMP_SIZE : 0);
    if (connection->is_passive)
        connection->next_hop = *frame_sender(segment->payload.frame);
}

static void send_cookie(struct tcp *tcp, const struct segment *syn)
{
    struct header header = {
        .flow = syn->flow,
        .next_hop = frame_sender(syn->payload.frame),
        .seq = cookie_make(&tcp->secrets, syn, tcp->iface->now_us),
        .ack = syn->seq + 1,
        .window = tcp_syn_window(tcp),
        .flags = SYN | ACK,
    };
    if (syn->has_timestamp)
        header_add_timestamp(&header,
                             tcp->now_ms + secret_timestamp_offset(&tcp->secrets, syn->flow),
                             syn->timestamp);
    struct syn_options offer = {tcp_local_mss(tcp), TCP_NO_SCALE, syn->offer.sack};
    if (syn->offer.scale != TCP_NO_SCALE)
        offer.scale = tcp->receive_scale;
    header_add_offer(&header, offer);
    if (header_send(tcp->iface, &header))
        COUNT(tcp->iface, tcp_cookies_sent);
    tcp->cookies_until_us = tcp->iface->now_us + 2 * COOKIE_PERIOD_US;
}

// Data on a SYN is left for the peer to send again.
static void accept_syn(struct tcp *tcp, const struct segment *syn, uint32_t initial_seq)
{
    if (tcp_is_full(tcp)) {
        DROP(tcp->iface, tcp_table_full);
        segment_refuse(tcp->iface, syn);
    } else if (counter_read(&tcp->iface->counters.tcp_half_open) >= TCP_HALF_OPEN_SLOTS) {
        send_cookie(tcp, syn);
    } else {
        struct connection *connection = connection_create(tcp, syn->flow, true, initial_seq);
        synchronise(tcp, connection, syn, syn->seq + 1, syn->offer);
        connection_ack_now(tcp, connection);
        connection_watch(tcp, connection);
    }
}

// Whether this may be a real client's second segment, whose first is still to come. Any other is
// reset, so that the clients of a node that has restarted hear of it while cookies are in use.
static bool may_follow_cookie(const struct tcp *tcp, const struct segment *segment)
{
    uint32_t now = tcp->now_ms + secret_timestamp_offset(&tcp->secrets, segment->flow);
    return segment_end(segment) != segment->seq &&
           (!segment->has_timestamp || now - segment->echo < 2 * COOKIE_PERIOD_US / US_PER_MS);
}

static struct connection *accept_cookie(struct tcp *tcp, const struct segment *segment)
{
    struct syn_options offer;
    if (!cookie_check(&tcp->secrets, segment, tcp->iface->now_us, &offer)) {
        DROP(tcp->iface, tcp_bad_cookie);
        if (!may_follow_cookie(tcp, segment))
            segment_refuse(tcp->iface, segment);
        return NULL;
    }
    if (tcp_is_full(tcp)) {
        DROP(tcp->iface, tcp_table_full);
        segment_refuse(tcp->iface, segment);
        return NULL;
    }
    COUNT(tcp->iface, tcp_cookies_accepted);
    struct connection *connection = connection_create(tcp, segment->flow, true, segment->ack - 1);
    synchronise(tcp, connection, segment, segment->seq, offer);
    connection_watch(tcp, connection);
    return connection;
}

static bool is_listening(const struct tcp *tcp, union flow flow)
{
    uint16_t port = tcp->iface->config.tcp_port;
    return port != 0 && rte_be_to_cpu_16(flow.port) == port;
}

// RFC 9293, 3.10.7.1 and 3.10.7.2.
struct connection *tcp_listen_input(struct tcp *tcp, const struct segment *segment)
{
    struct iface *iface = tcp->iface;
    if (is_listening(tcp, segment->flow)) {
        if (segment->flags == SYN) {
            accept_syn(tcp, segment,
                       secret_initial_seq(&tcp->secrets, segment->flow, iface->now_us));
            return NULL;
        }
        if ((segment->flags & ~FIN) == ACK && iface->now_us < tcp->cookies_until_us)
            return accept_cookie(tcp, segment);
        if ((segment->flags & (ACK | RST)) == 0) {
            DROP(iface, tcp_flags);
            return NULL;
        }
    }
    DROP(iface, tcp_no_connection);
    segment_refuse(iface, segment);
    return NULL;
}

// Frees a connection for a new one on its flow, and returns a number for that one's SYN. It lies
// beyond all of the old one's (RFC 1122, 4.2.2.13).
static uint32_t succeed(struct tcp *tcp, struct connection *old)
{
    uint32_t seq = old->snd_nxt + UINT16_MAX;
    seq += secret_initial_seq(&tcp->secrets, old->flow, tcp->iface->now_us) & UINT16_MAX;
    connection_release(tcp, old);
    return seq;
}

bool tcp_reopen(struct tcp *tcp, struct connection *old, const struct segment *syn)
{
    if (syn->flags != SYN || !is_listening(tcp, syn->flow))
        return false;
    bool is_new;
    if (old->state == TCP_STATE_SYN_RECEIVED) // RFC 9293, 3.10.7.4: back to LISTEN
        is_new = old->is_passive && syn->seq + 1 != old->rcv_nxt;
    else if (old->has_timestamps && syn->has_timestamp && syn->timestamp != old->timestamp_recent)
        is_new = seq_after(syn->timestamp, old->timestamp_recent); // RFC 6191, 2
    else
        is_new = !seq_before(syn->seq, old->rcv_nxt);
    if (is_new)
        accept_syn(tcp, syn, succeed(tcp, old));
    return is_new;
}

bool tcp_establish(struct tcp *tcp, struct connection *connection, const struct segment *segment)
{
    struct iface *iface = tcp->iface;
    // RFC 9293, 3.10.7.4, fifth check.
    if (segment->ack != connection->snd_nxt) {
        segment_refuse(iface, segment);
        return DROP(iface, tcp_bad_ack);
    }
    if (connection->is_passive && tcp_is_full(tcp)) {
        tcp_abort(tcp, connection);
        return DROP(iface, tcp_table_full);
    }
    if (connection->sent_us != 0 && connection->sent_us != NEVER)
        tcp_sample_rtt(connection, MAX(iface->now_us - connection->sent_us, 1));
    connection->sent_us = 0;
    connection->snd_una = segment->ack;
    connection->timeouts = 0;
    connection->heard_us = iface->now_us;
    unsigned scale = (segment->flags & SYN) != 0 ? 0 : connection->snd_scale;
    tcp_set_send_window(connection, segment->seq, (uint32_t)segment->window << scale);
    congestion_init(&connection->congestion, connection->mss);

    if (connection->is_passive) {
        COUNT(iface, tcp_accepted);
        connection->is_owned = true;
    } else {
        COUNT(iface, tcp_connected);
        connection_ack_now(tcp, connection);
    }
    // One that was closed while it connected still has bytes to deliver.
    connection_set_state(tcp, connection,
                         connection->is_owned ? TCP_STATE_ESTABLISHED : TCP_STATE_FIN_WAIT_1);
    if (connection->is_owned)
        STREAM_CALL(tcp->handler, opened, &connection->stream);
    return connection->state != TCP_STATE_CLOSED;
}

// RFC 9293, 3.10.7.3.
bool tcp_syn_sent_input(struct tcp *tcp, struct connection *connection,
                        const struct segment *segment)
{
    bool has_ack = (segment->flags & ACK) != 0;
    if (has_ack && segment->ack != connection->snd_nxt) {
        segment_refuse(tcp->iface, segment);
        return DROP(tcp->iface, tcp_bad_ack);
    }
    if ((segment->flags & RST) != 0) {
        if (!has_ack)
            return DROP(tcp->iface, tcp_bad_reset);
        COUNT(tcp->iface, tcp_resets_received);
        connection_fail(tcp, connection, ECONNREFUSED);
        return true;
    }
    if ((segment->flags & SYN) == 0)
        return DROP(tcp->iface, tcp_flags);
    synchronise(tcp, connection, segment, segment->seq + 1, segment->offer);
    if (has_ack)
        return tcp_establish(tcp, connection, segment);
    connection_set_state(tcp, connection, TCP_STATE_SYN_RECEIVED);
    connection_ack_now(tcp, connection);
    return true;
}

// Finds a port whose replies come to this core. Ports are taken in turn, so one that is still in
// TIME-WAIT has rested as long as any, and is used again.
static bool pick_port(struct tcp *tcp, union flow *flow, uint32_t *initial_seq)
{
    const struct iface *iface = tcp->iface;
    uint64_t offset = secret_port_offset(&tcp->secrets, *flow);
    for (unsigned i = 0; i < LOCAL_PORT_COUNT; i++) {
        uint16_t port = FIRST_LOCAL_PORT + (offset + tcp->ports_tried++) % LOCAL_PORT_COUNT;
        flow->port = rte_cpu_to_be_16(port);
        if (is_listening(tcp, *flow) ||
            (iface->config.steering != NULL &&
             net_steer_flow(iface->config.steering, flow->peer, iface->address, flow->peer_port,
                            flow->port) != iface->config.core))
            continue;
        struct connection *old = connection_find(tcp, *flow);
        if (old == NULL || old->state == TCP_STATE_TIME_WAIT) {
            *initial_seq = old != NULL ? succeed(tcp, old)
                                       : secret_initial_seq(&tcp->secrets, *flow, iface->now_us);
            return true;
        }
    }
    return false;
}

static struct connection *cannot_connect(int error)
{
    errno = error;
    return NULL;
}

struct connection *tcp_connect(struct tcp *tcp, const struct sockaddr_in *peer)
{
    union flow flow = {.peer = peer->sin_addr.s_addr, .peer_port = peer->sin_port};
    if (peer->sin_family != AF_INET)
        return cannot_connect(EAFNOSUPPORT);
    if (flow.peer_port == 0 || !iface_is_peer_address(tcp->iface, flow.peer))
        return cannot_connect(EINVAL);
    if (iface_next_hop(tcp->iface, flow.peer) == 0)
        return cannot_connect(ENETUNREACH);
    if (tcp_is_full(tcp))
        return cannot_connect(EMFILE);
    uint32_t initial_seq;
    if (!pick_port(tcp, &flow, &initial_seq))
        return cannot_connect(EADDRNOTAVAIL);

    struct connection *connection = connection_create(tcp, flow, false, initial_seq);
    connection->is_owned = true;
    connection->has_timestamps = true;
    connection->has_sack = true;
    connection->has_scale = true;
    connection_ack_now(tcp, connection);
    connection_watch(tcp, connection);
    return connection;
}

void tcp_pause(struct tcp *tcp, struct connection *connection, bool paused)
{
    // Tell the peer of the new room only if it may be running short.
    if (connection->is_paused && !paused && !connection_is_opening(connection) &&
        connection->rcv_edge - connection->rcv_nxt < tcp_syn_window(tcp) / 2U)
        connection_ack_now(tcp, connection);
    connection->is_paused = paused;
}

// RFC 9293, 3.10.4. The FIN follows the last byte of `out`.
void tcp_close(struct tcp *tcp, struct connection *connection)
{
    if (connection_is_opening(connection) && connection->stream.out.length == 0) {
        tcp_abort(tcp, connection);
        return;
    }
    tcp_pause(tcp, connection, false);
    connection->is_owned = false;
    connection->close_by_us = tcp->iface->now_us + CLOSE_LIMIT_US;
    if (connection->state == TCP_STATE_ESTABLISHED)
        connection_set_state(tcp, connection, TCP_STATE_FIN_WAIT_1);
    else if (connection->state == TCP_STATE_CLOSE_WAIT)
        connection_set_state(tcp, connection, TCP_STATE_LAST_ACK);
    connection_wake(tcp, connection);
    connection_watch(tcp, connection);
}

void tcp_abort(struct tcp *tcp, struct connection *connection)
{
    tcp_send_reset(tcp, connection);
    connection_release(tcp, connection);
}
