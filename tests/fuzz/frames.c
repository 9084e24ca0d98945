// Frames into the network stack. An input is a struct opening, which brings a connection to some
// state, and then steps: frames, time, and what an application does. Sequence numbers count from
// what the stack last sent, and checksums are mended, so that most frames get far.
#include <rte_arp.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tests/sim/script.h"

#define UDP_PORT 7
#define MOST_QUEUED ((size_t)256 << 10)
#define MOST_TURNS_IN_A_WAIT 40
#define QUOTED_SIZE 28

struct opening {
    uint8_t state;
    bool offloads : 1;
    bool has_timestamps : 1;
    bool echoes : 1;
};

enum action {
    SEND_SEGMENT,
    SEND_ARP,
    SEND_ICMP_ERROR,
    SEND_PING,
    SEND_DATAGRAM,
    SEND_OPTIONS,
    SPOIL_NEXT,
    PASS_TIME,
    WRITE,
    PAUSE,
    CLOSE,
    CONNECT,
    LIMIT_PORT,
    ACTION_COUNT,
};

struct segment_plan {
    uint8_t flags; // ACK is inverted
    uint8_t length;
    int8_t seq; // these four are in steps that `scale` sets
    int8_t ack;
    int8_t sack[2];
    uint8_t scale;
    uint8_t window; // inverted
    int8_t timestamp;
    uint8_t port;
};

// What happens to the next frame.
struct damage {
    uint8_t at[3];
    uint8_t flipped[3];
    uint8_t cut;        // bytes off its end
    uint8_t first_mbuf; // the size of that, in a chain
    bool is_unsealed : 1;
    bool is_tagged : 1;
};

static struct peer {
    struct script script;
    struct stream_handler handler;
    struct net_steering steering;
    struct opening opening;
    struct damage damage;
    bool knows_bytes; // the first stream can only get bytes that equal their sequence numbers
    uint32_t their_seq;
    uint32_t their_ack;
    char quoted[QUOTED_SIZE]; // of the last segment that the stack sent
} peer;

static void write_bytes(struct stream *stream, size_t length)
{
    static const char zeros[1 << 16];
    if (stream->out.length < MOST_QUEUED &&
        byte_queue_append(&stream->out, (struct bytes){zeros, length}))
        net_send(peer.script.host.net, stream);
}

static void opened(UNUSED struct stream_handler *handler, struct stream *stream)
{
    stream->out.pool = &peer.script.host.chunks;
    stream->wants_drained = true;
    peer.script.stream = stream;
    peer.knows_bytes = false;
}

static void received(UNUSED struct stream_handler *handler, struct stream *stream,
                     struct bytes bytes)
{
    for (size_t i = 0; i < bytes.length && peer.knows_bytes; i++)
        CHECK((uint8_t)bytes.data[i] == (uint8_t)++peer.script.received);
    if (peer.opening.echoes && stream->out.length < MOST_QUEUED &&
        byte_queue_append(&stream->out, bytes))
        net_send(peer.script.host.net, stream);
}

static void noticed(UNUSED struct stream_handler *handler, struct stream *stream)
{
    CHECK(stream->out.pool != NULL);
}

static void failed(UNUSED struct stream_handler *handler, struct stream *stream, int error)
{
    CHECK(error != 0);
    if (stream == peer.script.stream)
        peer.script.stream = NULL;
}

static void echo(UNUSED struct stream_handler *handler, struct bytes payload,
                 const struct datagram_peer *from)
{
    size_t capacity;
    char *room = net_datagram_begin(peer.script.host.net, from, &capacity);
    if (room != NULL) {
        memcpy(room, payload.data, MIN(payload.length, capacity));
        net_datagram_end(peer.script.host.net, MIN(payload.length, capacity));
    }
}

static void read_sent(void)
{
    struct script *script = &peer.script;
    for (unsigned i = 0; i < script->host.sent_count; i++) {
        struct rte_mbuf *frame = script->host.sent[i];
        CHECK(frame->pkt_len <= FRAME_ROOM);
        const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(frame, void *);
        const struct rte_ipv4_hdr *ip = (const void *)(ether + 1);
        const struct rte_tcp_hdr *tcp = (const void *)(ip + 1);
        if (ether->ether_type != htons(RTE_ETHER_TYPE_IPV4) || ip->next_proto_id != IPPROTO_TCP)
            continue;
        CHECK(rte_ipv4_udptcp_cksum(ip, tcp) == 0);
        memcpy(peer.quoted, ip, sizeof(peer.quoted));
        if ((tcp->tcp_flags & RST) != 0)
            continue;
        uint32_t length = ntohs(ip->total_length) - sizeof(*ip) - (tcp->data_off >> 2);
        peer.their_seq = ntohl(tcp->sent_seq) + length + ((tcp->tcp_flags & (SYN | FIN)) != 0) -
                         script->first_seq;
        if ((tcp->tcp_flags & ACK) != 0)
            peer.their_ack = ntohl(tcp->recv_ack) - script->peer_first_seq;
        script->port = ntohs(tcp->src_port);
    }
    host_discard_sent(&script->host);
}

static void take_turn(struct rte_mbuf **frames, unsigned count)
{
    host_step(&peer.script.host, frames, count);
    read_sent();
}

static void free_buffer(void *data, void *shared)
{
    free(data);
    free(shared);
}

// Its bytes are from malloc, so that ASan sees a read past them, or after the mbuf is freed.
static struct rte_mbuf *isolated_mbuf(const uint8_t *data, size_t length)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(peer.script.host.config.pool);
    struct rte_mbuf_ext_shared_info *shared = malloc(sizeof(*shared));
    CHECK(mbuf != NULL && shared != NULL);
    *shared = (struct rte_mbuf_ext_shared_info){free_buffer, shared, 1};
    struct bytes copy = bytes_isolate((struct bytes){(const char *)data, length});
    rte_pktmbuf_attach_extbuf(mbuf, (char *)copy.data, 0, length, shared);
    mbuf->pkt_len = mbuf->data_len = length;
    return mbuf;
}

static void spoil(struct frame *frame, struct damage damage)
{
    for (size_t i = 0; i < COUNT_OF(damage.at); i++) {
        frame->data[damage.at[i]] ^= damage.flipped[i];
        peer.knows_bytes &= damage.flipped[i] == 0;
    }
    size_t length = ntohs(frame_ip(frame)->total_length);
    if (!damage.is_unsealed && frame->data[13] == (uint8_t)RTE_ETHER_TYPE_IPV4 &&
        length >= sizeof(struct rte_ipv4_hdr) && length <= FRAME_ROOM - RTE_ETHER_HDR_LEN)
        frame_seal(frame);
    if (damage.is_tagged && frame->length + 4 <= FRAME_ROOM) {
        memmove(frame->data + 16, frame->data + 12, frame->length - 12);
        store_u32(frame->data + 12, htonl((uint32_t)RTE_ETHER_TYPE_VLAN << 16));
        frame->length += 4;
    }
    frame->length -= MIN(damage.cut, frame->length - 1);
}

static void inject(struct frame frame)
{
    spoil(&frame, peer.damage);
    size_t first =
        peer.damage.first_mbuf > 0 ? MIN(peer.damage.first_mbuf, frame.length) : frame.length;
    peer.damage = (struct damage){0};
    struct rte_mbuf *mbuf = isolated_mbuf(frame.data, first);
    if (first < frame.length)
        CHECK(rte_pktmbuf_chain(mbuf, isolated_mbuf(frame.data + first, frame.length - first)) ==
              0);
    mbuf->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    unsigned core = net_steer(&peer.steering, mbuf);
    CHECK(core < 3 || core == NET_EVERY_CORE || core == NET_ANY_CORE);
    take_turn(&mbuf, 1);
}

static struct frame frame_of_plan(struct bytes *input)
{
    static const int scales[] = {1, 5, 100, PEER_MSS, 1 << 16, 1 << 24};
    struct segment_plan plan;
    input_fill(input, &plan, sizeof(plan));
    uint32_t scale = scales[plan.scale % COUNT_OF(scales)];
    peer.script.peer_port = PEER_PORT + plan.port % 32;
    struct frame frame = frame_of_step(
        &peer.script,
        (struct step){.flags = plan.flags ^ ACK,
                      .seq = peer.their_ack + plan.seq * scale,
                      .ack = peer.their_seq + plan.ack * scale,
                      .length = plan.length * (scale > 1 ? 5 : 1),
                      .sack = {peer.their_seq + plan.sack[0] * scale,
                               plan.sack[0] == 0 ? 0 : peer.their_seq + plan.sack[1] * scale},
                      .timestamp =
                          peer.opening.has_timestamps ? 1000 + plan.timestamp * scale : 0});
    ((struct rte_tcp_hdr *)(frame_ip(&frame) + 1))->rx_win = htons((uint8_t)~plan.window * 257);
    peer.knows_bytes &= ((plan.flags & SYN) == 0 || plan.length == 0);
    return frame;
}

static void send_options(struct bytes *input)
{
    struct frame frame = frame_of_plan(input);
    struct rte_tcp_hdr *tcp = (struct rte_tcp_hdr *)(frame_ip(&frame) + 1);
    size_t size = sizeof(*tcp) + (size_t)4 * (input_byte(input) % 11);
    input_fill(input, tcp + 1, size - sizeof(*tcp));
    tcp->data_off = size << 2;
    inject(frame_of_ip(IPPROTO_TCP, tcp, size));
}

static void send_other(enum action action, struct bytes *input)
{
    uint8_t body[8 + 5 * UINT8_MAX] = {0};
    uint8_t choice = input_byte(input);
    size_t length = 8 + (size_t)5 * choice;
    if (action == SEND_ARP) {
        inject(frame_of_arp(RTE_ARP_OP_REQUEST + choice % 2, 1 + choice / 2));
    } else if (action == SEND_ICMP_ERROR) {
        body[0] = 3;
        body[1] = choice;
        input_fill(input, body + 6, sizeof(uint16_t));
        memcpy(body + 8, peer.quoted, sizeof(peer.quoted));
        inject(frame_of_ip(IPPROTO_ICMP, body, 8 + sizeof(peer.quoted)));
    } else if (action == SEND_PING) {
        body[0] = 8;
        inject(frame_of_ip(IPPROTO_ICMP, body, length));
    } else {
        memcpy(body, (uint8_t[]){0, 9, 0, UDP_PORT, length >> 8, (uint8_t)length}, 6);
        inject(frame_of_ip(IPPROTO_UDP, body, length));
    }
}

static void wait_for(uint64_t ns)
{
    struct host *host = &peer.script.host;
    uint64_t end_ns = host->now_ns + ns;
    for (unsigned i = 0; i < MOST_TURNS_IN_A_WAIT && net_deadline(host->net) <= end_ns; i++) {
        host->now_ns = MAX(host->now_ns, net_deadline(host->net));
        take_turn(NULL, 0);
    }
    host->now_ns = end_ns;
}

static void act_as_application(enum action action, uint8_t choice)
{
    struct net *net = peer.script.host.net;
    struct stream *stream = peer.script.stream;
    if (action == CONNECT) {
        union endpoint to = {.v4 = {AF_INET, htons(PEER_PORT), {ADDRESS(1 + choice)}, {0}}};
        net_connect(net, &to, &peer);
    } else if (action == LIMIT_PORT) {
        peer.script.host.port_room = choice;
    } else if (stream == NULL) {
        return;
    } else if (action == WRITE) {
        write_bytes(stream, (size_t)choice * choice);
    } else if (action == PAUSE) {
        net_pause(net, stream, choice % 2);
    } else {
        (choice % 2 == 0 ? net_close : net_abort)(net, stream);
        peer.script.stream = NULL;
    }
    take_turn(NULL, 0);
}

static void act(struct bytes *input)
{
    enum action action = input_byte(input) % ACTION_COUNT;
    if (action == SEND_SEGMENT)
        inject(frame_of_plan(input));
    else if (action == SEND_OPTIONS)
        send_options(input);
    else if (action < SEND_OPTIONS)
        send_other(action, input);
    else if (action == SPOIL_NEXT)
        input_fill(input, &peer.damage, sizeof(peer.damage));
    else if (action == PASS_TIME)
        wait_for(NS_PER_MS / 16 << input_byte(input) % 24);
    else
        act_as_application(action, input_byte(input));
}

static void open_connection(void)
{
    struct script *script = &peer.script;
    struct host *host = &script->host;
    host->config.rx_checksum_offload = peer.opening.offloads;
    host->now_ns = NS_PER_SECOND;
    host->port_room = UINT16_MAX;
    host->handler = &script->handler;
    CHECK((host->net = net_create(&host->config, host->now_ns, &(struct failure){0})) != NULL);
    script->port = HOST_PORT;
    script->peer_port = PEER_PORT;
    script->stream = NULL;
    script->received = script->first_seq = 0;
    script_wait(script, 3000);

    enum state state = peer.opening.state % (TIME_WAIT + 1);
    peer.opening.has_timestamps &= state == LISTEN || state == SYN_SENT;
    script_reach(script, state);
    if (state != ESTABLISHED && state != CLOSE_WAIT)
        script->stream = NULL;
    host->handler = &peer.handler;
    peer.knows_bytes = state == ESTABLISHED;
    peer.their_seq = state > CLOSE_WAIT ? 2 : 1;
    peer.their_ack = state > SYN_SENT;
    peer.damage = (struct damage){0};
    memset(peer.quoted, 0, sizeof(peer.quoted));
}

void target_run(struct bytes input)
{
    struct host *host = &peer.script.host;
    input_fill(&input, &peer.opening, sizeof(peer.opening));
    open_connection();
    while (input.length > 0)
        act(&input);
    net_destroy(host->net);
    host_discard_sent(host);
    CHECK(rte_mempool_full(host->config.pool));
    CHECK(host->chunks.used_page_count + host->chunks.used_small_count == 0);
}

void target_start(void)
{
    CHECK(host_start_eal(NULL) == 0);
    struct net_config config = host_config(2);
    config.max_connections = 4;
    config.reassembly_frames = 16;
    config.receive_window = 16 << 10;
    config.udp_port = UDP_PORT;
    config.udp_source_count = 1;
    config.udp_sources[0] = (struct net_subnet){{ADDRESS(0)}, 30};
    net_destroy(script_start(&(void *){&peer.script}, config)->host.net);
    net_steering_init(&peer.steering, 3, 128);
    peer.handler = (struct stream_handler){opened, received, noticed, noticed, failed, echo};

    static struct seed seed;
    for (unsigned i = 0; i < (TIME_WAIT + 1) * ACTION_COUNT; i++) {
        seed_add(&seed, (uint8_t[]){i / ACTION_COUNT, i, WRITE, 100, i % ACTION_COUNT}, 5);
        seed_add(&seed, (uint8_t[2 * sizeof(struct segment_plan)]){0, 9},
                 2 * sizeof(struct segment_plan));
        seed_finish(&seed);
    }
}
