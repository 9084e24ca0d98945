#include "tests/sim/script.h"

#include <rte_arp.h>
#include <stdlib.h>
#include <sys/param.h>

static void opened(struct stream_handler *handler, struct stream *stream)
{
    struct script *script = CONTAINER_OF(handler, struct script, handler);
    script->stream = stream;
    stream->out.pool = &script->host.chunks;
}

static void queue_bytes(struct script *script, size_t length)
{
    while (length-- > 0)
        assert_true(byte_queue_append(&script->stream->out, BYTES("x")));
    net_send(script->host.net, script->stream);
}

static void received(struct stream_handler *handler, __rte_unused struct stream *stream,
                     struct bytes bytes)
{
    struct script *script = CONTAINER_OF(handler, struct script, handler);
    for (size_t i = 0; i < bytes.length; i++)
        assert_int_equal((uint8_t)bytes.data[i], (uint8_t)++script->received);
    queue_bytes(script, script->reply_size);
}

static void ended(struct stream_handler *handler, __rte_unused struct stream *stream)
{
    CONTAINER_OF(handler, struct script, handler)->has_ended = true;
}

static void failed(struct stream_handler *handler, __rte_unused struct stream *stream, int error)
{
    CONTAINER_OF(handler, struct script, handler)->error = error;
}

static void echo(struct stream_handler *handler, struct bytes payload,
                 const struct datagram_peer *from)
{
    struct net *net = CONTAINER_OF(handler, struct script, handler)->host.net;
    size_t capacity;
    char *room = net_datagram_begin(net, from, &capacity);
    CHECK(room != NULL && payload.length <= capacity);
    memcpy(room, payload.data, payload.length);
    net_datagram_end(net, payload.length);
}

int script_create(void **state)
{
    *state = calloc(1, sizeof(struct script));
    return *state == NULL;
}

int script_destroy(void **state)
{
    host_stop(&((struct script *)*state)->host);
    free(*state);
    return 0;
}

struct rte_ipv4_hdr *frame_ip(struct frame *frame)
{
    return (struct rte_ipv4_hdr *)(frame->data + RTE_ETHER_HDR_LEN);
}

static struct frame frame_of(uint16_t type, size_t length)
{
    return (struct frame){RTE_ETHER_HDR_LEN + length,
                          {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, type >> 8, (uint8_t)type}};
}

void frame_seal(struct frame *frame)
{
    struct rte_ipv4_hdr *ip = frame_ip(frame);
    char *body = (char *)(ip + 1);
    bool is_icmp = ip->next_proto_id == IPPROTO_ICMP;
    char *field = body + (is_icmp ? 2 : ip->next_proto_id == IPPROTO_UDP ? 6 : 16);
    memset(field, 0, sizeof(uint16_t));
    uint16_t sum = is_icmp ? ~rte_raw_cksum(body, ntohs(ip->total_length) - sizeof(*ip))
                           : rte_ipv4_udptcp_cksum(ip, body);
    memcpy(field, &sum, sizeof(sum));
    ip->hdr_checksum = 0;
    ip->hdr_checksum = rte_ipv4_cksum(ip);
}

struct frame frame_of_ip(uint8_t protocol, const void *body, size_t length)
{
    struct frame frame = frame_of(RTE_ETHER_TYPE_IPV4, sizeof(struct rte_ipv4_hdr) + length);
    *frame_ip(&frame) = (struct rte_ipv4_hdr){
        .version_ihl = RTE_IPV4_VHL_DEF,
        .total_length = htons(sizeof(struct rte_ipv4_hdr) + length),
        .time_to_live = 64,
        .next_proto_id = protocol,
        .src_addr = ADDRESS(1),
        .dst_addr = ADDRESS(2),
    };
    memcpy(frame_ip(&frame) + 1, body, length);
    frame_seal(&frame);
    return frame;
}

struct frame frame_of_arp(uint16_t opcode, uint8_t mac_end)
{
    struct frame frame = frame_of(RTE_ETHER_TYPE_ARP, sizeof(struct rte_arp_hdr));
    struct rte_arp_hdr arp = {htons(RTE_ARP_HRD_ETHER),
                              htons(RTE_ETHER_TYPE_IPV4),
                              RTE_ETHER_ADDR_LEN,
                              sizeof(in_addr_t),
                              htons(opcode),
                              {{{2, 0, 0, 0, 0, mac_end}}, ADDRESS(1), {{0}}, ADDRESS(2)}};
    memcpy(frame.data + RTE_ETHER_HDR_LEN, &arp, sizeof(arp));
    return frame;
}

struct frame frame_of_step(const struct script *script, struct step step)
{
    uint32_t words[FRAME_ROOM / 4] = {0};
    size_t count = sizeof(struct rte_tcp_hdr) / 4;
    if ((step.flags & SYN) != 0) {
        words[count++] = htonl(0x02040000 | PEER_MSS);
        words[count++] = htonl(0x01010402);
    }
    if (step.timestamp != 0) {
        words[count++] = htonl(0x0101080a);
        words[count++] = htonl(step.timestamp);
        count++;
    }
    if (step.sack[1] != 0) {
        words[count++] = htonl(0x0101050a);
        words[count++] = htonl(script->first_seq + step.sack[0]);
        words[count++] = htonl(script->first_seq + step.sack[1]);
    }
    *(struct rte_tcp_hdr *)words = (struct rte_tcp_hdr){
        .src_port = htons(script->peer_port),
        .dst_port = htons(script->port),
        .sent_seq = htonl(script->peer_first_seq + step.seq),
        .recv_ack = htonl(script->first_seq + step.ack),
        .data_off = count << 4,
        .tcp_flags = step.flags,
        .rx_win = step.is_shut ? 0 : UINT16_MAX,
    };
    for (uint32_t i = 0; i < step.length; i++)
        ((uint8_t *)&words[count])[i] = step.seq + i;
    return frame_of_ip(IPPROTO_TCP, words, count * 4 + step.length);
}

void script_inject(struct script *script, struct frame frame)
{
    // An odd size, so that longer frames test chains at their most awkward.
    struct rte_mbuf *mbuf = host_frame(&script->host, frame.data, frame.length, 301);
    host_step(&script->host, &mbuf, 1);
}

void script_send(struct script *script, struct step step)
{
    script_inject(script, frame_of_step(script, step));
}

static struct frame take_at(struct host *host, unsigned index)
{
    struct rte_mbuf *mbuf = host->sent[index];
    struct frame frame = {.length = mbuf->data_len};
    memcpy(frame.data, rte_pktmbuf_mtod(mbuf, char *), frame.length);
    rte_pktmbuf_free(mbuf);
    host->sent_count--;
    for (unsigned i = index; i < host->sent_count; i++)
        host->sent[i] = host->sent[i + 1];
    return frame;
}

struct frame script_take(struct script *script)
{
    assert_true(script->host.sent_count > 0);
    return take_at(&script->host, 0);
}

void script_expect(struct script *script, struct step step, const char *file, int line)
{
    _assert_true(script->host.sent_count > 0, "a segment was sent", file, line);
    struct frame frame = script_take(script);
    struct frame sealed = frame;
    frame_seal(&sealed);
    _assert_memory_equal(frame.data, sealed.data, frame.length, file, line);

    const struct rte_tcp_hdr *tcp = (const void *)(frame_ip(&frame) + 1);
    const uint8_t *payload = (const uint8_t *)tcp + (tcp->data_off >> 2);
    if ((tcp->tcp_flags & SYN) != 0) {
        script->first_seq = ntohl(tcp->sent_seq);
        script->port = ntohs(tcp->src_port);
    }
    _assert_int_equal(tcp->tcp_flags & ~RTE_TCP_PSH_FLAG, step.flags, file, line);
    _assert_int_equal(ntohl(tcp->sent_seq) - script->first_seq, step.seq, file, line);
    if ((step.flags & ACK) != 0) {
        _assert_int_equal(ntohl(tcp->recv_ack) - script->peer_first_seq, step.ack, file, line);
        _assert_int_equal(tcp->rx_win == 0 && (step.flags & RST) == 0, step.is_shut, file, line);
    }
    _assert_int_equal(frame.data + frame.length - payload, step.length, file, line);
    if (step.length > 0 && script->host.sent_count == 0)
        _assert_true(tcp->tcp_flags & RTE_TCP_PSH_FLAG, "a train ends in PSH", file, line);
    for (size_t i = 0; i < 2 && step.sack[1] != 0; i++) {
        uint32_t edge = ntohl(load_u32((const char *)(tcp + 1) + 4 + 4 * i));
        _assert_int_equal(edge - script->peer_first_seq, step.sack[i], file, line);
    }
}

void script_write(struct script *script, size_t length)
{
    queue_bytes(script, length);
    host_step(&script->host, NULL, 0);
}

static void answer_arp(struct script *script)
{
    for (unsigned i = script->host.sent_count; i-- > 0;) {
        if (rte_pktmbuf_mtod(script->host.sent[i], struct rte_ether_hdr *)->ether_type ==
            htons(RTE_ETHER_TYPE_ARP)) {
            take_at(&script->host, i);
            script_inject(script, frame_of_arp(RTE_ARP_OP_REPLY, 1));
        }
    }
}

void script_wait(struct script *script, uint64_t ms)
{
    struct host *host = &script->host;
    uint64_t end_ns = host->now_ns + ms * NS_PER_MS;
    for (uint64_t at_ns; (at_ns = net_deadline(host->net)) <= end_ns;) {
        host->now_ns = MAX(host->now_ns, at_ns);
        host_step(host, NULL, 0);
        answer_arp(script);
    }
    host->now_ns = end_ns;
}

struct script *script_start(void **state, struct net_config config)
{
    struct script *script = *state;
    script->handler = (struct stream_handler){
        .opened = opened, .received = received, .ended = ended, .failed = failed, .datagram = echo};
    script->port = HOST_PORT;
    script->peer_port = PEER_PORT;
    script->peer_first_seq = UINT32_MAX - 100; // so that most tests wrap around
    host_start(&script->host, config, &script->handler);
    script_wait(script, 3000);
    return script;
}

static void reach_closing_state(struct script *script, enum state state)
{
    bool peer_is_first = state == CLOSE_WAIT || state == LAST_ACK;
    if (peer_is_first) {
        SEND(script, .flags = FIN | ACK, .seq = 1, .ack = 1);
        EXPECT(script, .flags = ACK, .seq = 1, .ack = 2);
    }
    if (state == CLOSE_WAIT)
        return;
    net_close(script->host.net, script->stream);
    host_step(&script->host, NULL, 0);
    EXPECT(script, .flags = FIN | ACK, .seq = 1, .ack = 1 + peer_is_first);
    if (state == FIN_WAIT_2 || state == TIME_WAIT)
        SEND(script, .flags = ACK, .seq = 1, .ack = 2);
    if (state == CLOSING || state == TIME_WAIT) {
        SEND(script, .flags = FIN | ACK, .seq = 1, .ack = state == CLOSING ? 1 : 2);
        EXPECT(script, .flags = ACK, .seq = 2, .ack = 2);
    }
}

void script_reach(struct script *script, enum state state)
{
    if (state == SYN_SENT) {
        union endpoint peer = {.v4 = {AF_INET, htons(PEER_PORT), {ADDRESS(1)}, {0}}};
        assert_non_null(net_connect(script->host.net, &peer, script));
        script_wait(script, 0);
        EXPECT(script, .flags = SYN);
    } else if (state != LISTEN) {
        SEND(script, .flags = SYN);
        EXPECT(script, .flags = SYN | ACK, .ack = 1);
    }
    if (state >= ESTABLISHED) {
        SEND(script, .flags = ACK, .seq = 1, .ack = 1);
        assert_non_null(script->stream);
    }
    if (state > ESTABLISHED)
        reach_closing_state(script, state);
    EXPECT_NOTHING(script);
}

struct script *script_start_in(void **state, enum state tcp_state)
{
    struct script *script = script_start(state, host_config(2));
    script_reach(script, tcp_state);
    return script;
}
