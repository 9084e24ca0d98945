// TCP segments on the wire (RFC 9293, 3.1), read and written with no regard to any connection.
#pragma once

#include <rte_tcp.h>

#include "net/packet.h"

#define TCP_HEADER_SIZE 20
#define TCP_MAX_OPTION_WORDS 10
#define TCP_TIMESTAMP_SIZE 12
#define TCP_MAX_SACK_BLOCKS 4
#define TCP_DEFAULT_MSS 536
#define TCP_MAX_SCALE 14
#define TCP_NO_SCALE 15
// No-operation twice, then the kind and length of a timestamp (RFC 7323, appendix A).
#define TCP_TIMESTAMP_WORD RTE_BE32(0x0101080a)

enum {
    FIN = RTE_TCP_FIN_FLAG,
    SYN = RTE_TCP_SYN_FLAG,
    RST = RTE_TCP_RST_FLAG,
    PSH = RTE_TCP_PSH_FLAG,
    ACK = RTE_TCP_ACK_FLAG,
};

// Sequence numbers and timestamps wrap around.
static inline bool seq_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static inline bool seq_after(uint32_t a, uint32_t b)
{
    return seq_before(b, a);
}

struct seq_range {
    uint32_t start;
    uint32_t end;
};

// In network order. The stack has one address, so this names a connection.
union flow {
    struct {
        in_addr_t peer;
        in_port_t peer_port;
        in_port_t port;
    };
    uint64_t key;
};

// What a SYN offers, apart from timestamps.
struct syn_options {
    uint16_t mss;
    uint8_t scale; // or TCP_NO_SCALE
    bool sack;
};

struct segment {
    struct frame_range payload;
    union flow flow;
    uint32_t seq;
    uint32_t ack;
    uint32_t timestamp;
    uint32_t echo;
    uint16_t window;
    uint8_t flags; // FIN, SYN, RST and ACK only
    bool has_timestamp;
    uint8_t sack_count;
    struct syn_options offer; // only with SYN
    struct seq_range sacks[TCP_MAX_SACK_BLOCKS];
};

// A header to send.
struct header {
    union flow flow;
    const struct rte_ether_addr *next_hop;
    uint32_t seq;
    uint32_t ack;
    uint16_t window;
    uint8_t flags;
    uint8_t option_words;
    rte_be32_t options[TCP_MAX_OPTION_WORDS];
};

bool segment_parse_options(struct segment *segment, struct bytes options);
void header_add_offer(struct header *header, struct syn_options offer);
void header_add_sacks(struct header *header, const struct seq_range *blocks, unsigned count);
// Sends a segment with no payload. False if there is no frame for it.
bool header_send(struct iface *iface, const struct header *header);
// Answers a segment that belongs to no connection (RFC 9293, 3.10.7.1).
void segment_refuse(struct iface *iface, const struct segment *segment);

// The sequence number after the segment's last.
static inline uint32_t segment_end(const struct segment *segment)
{
    return segment->seq + segment->payload.length + ((segment->flags & SYN) != 0) +
           ((segment->flags & FIN) != 0);
}

ALWAYS_INLINE bool segment_parse(struct iface *iface, const struct packet *packet,
                                 struct segment *segment)
{
    const struct rte_tcp_hdr *tcp = (const void *)packet->head.data;
    if (UNLIKELY(packet->head.length < TCP_HEADER_SIZE))
        return DROP(iface, truncated);
    // RFC 9293, 3.1.
    uint32_t size = (tcp->data_off >> 4) * sizeof(uint32_t);
    if (UNLIKELY(size < TCP_HEADER_SIZE || size > packet->head.length || tcp->src_port == 0))
        return DROP(iface, tcp_malformed);
    if (UNLIKELY(!packet_checksum_is_good(iface, packet, IPPROTO_TCP)))
        return DROP(iface, tcp_checksum);

    segment->payload = (struct frame_range){packet->body.frame, packet->body.offset + size,
                                            packet->body.length - size};
    segment->flow.key = packet->source | (uint64_t)load_u32(tcp) << 32;
    segment->seq = rte_be_to_cpu_32(tcp->sent_seq);
    segment->ack = rte_be_to_cpu_32(tcp->recv_ack);
    segment->window = rte_be_to_cpu_16(tcp->rx_win);
    segment->flags = tcp->tcp_flags & (FIN | SYN | RST | ACK);
    segment->sack_count = 0;
    segment->offer = (struct syn_options){TCP_DEFAULT_MSS, TCP_NO_SCALE, false};

    struct bytes options = {packet->head.data + TCP_HEADER_SIZE, size - TCP_HEADER_SIZE};
    segment->has_timestamp =
        options.length == TCP_TIMESTAMP_SIZE && load_u32(options.data) == TCP_TIMESTAMP_WORD;
    if (LIKELY(segment->has_timestamp)) {
        segment->timestamp = rte_be_to_cpu_32(load_u32(options.data + 4));
        segment->echo = rte_be_to_cpu_32(load_u32(options.data + 8));
        return true;
    }
    segment->timestamp = 0;
    segment->echo = 0;
    // RFC 9293, 3.1 (MUST-7): an option may have an impossible length.
    return options.length == 0 || segment_parse_options(segment, options) ||
           DROP(iface, tcp_malformed);
}

// Must be the first option.
ALWAYS_INLINE void header_add_timestamp(struct header *header, uint32_t timestamp, uint32_t echo)
{
    header->options[0] = TCP_TIMESTAMP_WORD;
    header->options[1] = rte_cpu_to_be_32(timestamp);
    header->options[2] = rte_cpu_to_be_32(echo);
    header->option_words = TCP_TIMESTAMP_SIZE / sizeof(uint32_t);
}

ALWAYS_INLINE uint32_t header_size(const struct header *header)
{
    return TCP_HEADER_SIZE + header->option_words * sizeof(uint32_t);
}

// Writes the header before a payload that is already in the frame, and queues the frame.
ALWAYS_INLINE void header_send_with(struct iface *iface, const struct header *header,
                                    struct rte_mbuf *frame, uint32_t payload_length,
                                    uint64_t payload_sum, bool offload)
{
    char *tcp = iface_ip_payload(iface, frame);
    uint32_t size = header_size(header);
    uint32_t length = size + payload_length;
    uint32_t ports = header->flow.port | (uint32_t)header->flow.peer_port << 16;
    uint32_t seq = rte_cpu_to_be_32(header->seq);
    uint32_t ack = rte_cpu_to_be_32(header->ack);
    uint32_t control =
        size << 2 | (uint32_t)header->flags << 8 | (uint32_t)rte_cpu_to_be_16(header->window) << 16;
    uint64_t sum = payload_sum + ports + seq + ack + control;
#pragma GCC unroll 10
    for (size_t i = 0; i < header->option_words; i++) {
        store_u32(tcp + TCP_HEADER_SIZE + i * sizeof(uint32_t), header->options[i]);
        sum += header->options[i];
    }
    uint64_t pseudo =
        checksum_pseudo_header(iface->address, header->flow.peer, IPPROTO_TCP, length);
    store_u64(tcp, ports | (uint64_t)seq << 32);
    store_u64(tcp + 8, ack | (uint64_t)control << 32);
    store_u32(tcp + 16, offload ? checksum_fold(pseudo) : (uint16_t)~checksum_fold(pseudo + sum));
    iface_send_ip(iface, frame, header->next_hop, header->flow.peer, IPPROTO_TCP, length,
                  offload ? RTE_MBUF_F_TX_TCP_CKSUM : 0);
}
