// Reads the Ethernet and IPv4 headers of a received frame. All headers must lie in its first mbuf;
// the payload may go on in others.
#pragma once

#include <rte_arp.h>
#include <sys/param.h>

#include "net/iface.h"

// Bytes of a frame that may cross from one mbuf to the next.
struct frame_range {
    struct rte_mbuf *frame;
    uint32_t offset;
    uint32_t length;
};

struct packet {
    struct frame_range body; // what follows the IPv4 header, or for ARP the Ethernet header
    struct bytes head;       // as much of the body as is in the first mbuf
    in_addr_t source;
};

enum packet_kind {
    PACKET_DROPPED,
    PACKET_ARP,
    PACKET_ICMP,
    PACKET_TCP,
    PACKET_UDP
};

uint64_t frame_range_sum(struct frame_range range);
void frame_range_copy(struct frame_range range, char *to);

static inline void frame_range_skip(struct frame_range *range, uint32_t count)
{
    range->offset += count;
    range->length -= count;
}

// Takes the next contiguous bytes off a range that is not empty.
static inline struct bytes frame_range_next(struct frame_range *range)
{
    while (UNLIKELY(range->offset >= range->frame->data_len)) {
        range->offset -= range->frame->data_len;
        range->frame = range->frame->next;
    }
    struct bytes piece = {rte_pktmbuf_mtod_offset(range->frame, const char *, range->offset),
                          MIN(range->length, range->frame->data_len - range->offset)};
    frame_range_skip(range, piece.length);
    return piece;
}

static inline const struct rte_ether_addr *frame_sender(const struct rte_mbuf *frame)
{
    return &rte_pktmbuf_mtod(frame, const struct rte_ether_hdr *)->src_addr;
}

// For TCP and UDP. A port's "bad" is checked again, since some say so of what they cannot parse.
ALWAYS_INLINE bool packet_checksum_is_good(const struct iface *iface, const struct packet *packet,
                                           uint8_t protocol)
{
    // The bit is set in "good" and in "none": a local sender left the sum out, and the data is
    // whole.
    if (iface->config.rx_checksum_offload &&
        (packet->body.frame->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD) != 0)
        return true;
    uint32_t length = packet->body.length;
    uint64_t sum = LIKELY(packet->head.length == length) ? checksum_sum(packet->head.data, length)
                                                         : frame_range_sum(packet->body);
    return checksum_is_good(
        sum + checksum_pseudo_header(packet->source, iface->address, protocol, length));
}

ALWAYS_INLINE bool packet_parse_ip(struct iface *iface, struct packet *packet)
{
    const struct rte_ipv4_hdr *ip = (const void *)packet->head.data;
    if (UNLIKELY(packet->head.length < IP_HEADER_SIZE))
        return DROP(iface, truncated);
    uint32_t header_size = rte_ipv4_hdr_len(ip);
    uint32_t length = rte_be_to_cpu_16(ip->total_length);
    // RFC 1122, 3.2.1.1, and RFC 791, 3.1.
    if (UNLIKELY(ip->version_ihl >> 4 != 4 || header_size < IP_HEADER_SIZE || length < header_size))
        return DROP(iface, ip_malformed);
    if (UNLIKELY(length > packet->body.length || header_size > packet->head.length))
        return DROP(iface, truncated);
    // RFC 1122, 3.2.1.2.
    uint64_t sum = 0;
    for (size_t at = 0; at < IP_HEADER_SIZE; at += sizeof(uint32_t))
        sum += load_u32(packet->head.data + at);
    if (UNLIKELY(header_size > IP_HEADER_SIZE))
        sum = checksum_sum_long(packet->head.data, header_size);
    if (UNLIKELY(!checksum_is_good(sum)))
        return DROP(iface, ip_checksum);
    // RFC 1122, 3.2.1.3.
    if (UNLIKELY(ip->dst_addr != iface->address))
        return DROP(iface, ip_other_address);
    if (UNLIKELY(!iface_is_peer_address(iface, ip->src_addr)))
        return DROP(iface, ip_martian);
    // TCP avoids fragments (RFC 1191), and putting them together is a hazard (RFC 8900).
    if (UNLIKELY(ip->fragment_offset & RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)))
        return DROP(iface, ip_fragment);

    packet->source = ip->src_addr;
    packet->body.offset += header_size;
    packet->body.length = length - header_size;
    packet->head.length = MIN(packet->head.length, length);
    packet->head = bytes_after(packet->head, header_size);
    return true;
}

ALWAYS_INLINE bool packet_parse_link(struct iface *iface, struct rte_mbuf *frame,
                                     struct packet *packet, rte_be16_t *type)
{
    const struct rte_ether_hdr *ether = rte_pktmbuf_mtod(frame, const struct rte_ether_hdr *);
    if (UNLIKELY(frame->data_len < NET_FRAME_OVERHEAD))
        return DROP(iface, truncated);
    uint32_t size = sizeof(*ether);
    uint16_t tag = (frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0 ? frame->vlan_tci : 0;
    *type = ether->ether_type;
    if (*type == RTE_BE16(RTE_ETHER_TYPE_VLAN) && tag == 0) {
        const struct rte_vlan_hdr *vlan = (const void *)(ether + 1);
        tag = rte_be_to_cpu_16(vlan->vlan_tci);
        *type = vlan->eth_proto;
        size += sizeof(*vlan);
    }
    // IEEE 802.1Q: VLAN 0 only carries a priority, and counts as no tag.
    if (UNLIKELY((tag & RTE_ETHER_MAX_VLAN_ID) != iface->config.vlan))
        return DROP(iface, other_vlan);
    // RFC 1122, 3.3.6: a broadcast frame may not carry a packet for one host.
    if (UNLIKELY(memcmp(&ether->dst_addr, iface->link_rest, RTE_ETHER_ADDR_LEN) != 0) &&
        !(*type == RTE_BE16(RTE_ETHER_TYPE_ARP) && rte_is_broadcast_ether_addr(&ether->dst_addr)))
        return DROP(iface, other_mac);
    *packet = (struct packet){
        .body = {frame, size, frame->pkt_len - size},
        .head = {(const char *)ether + size, frame->data_len - size},
    };
    return true;
}

ALWAYS_INLINE enum packet_kind packet_parse(struct iface *iface, struct rte_mbuf *frame,
                                            struct packet *packet)
{
    rte_be16_t type;
    if (!packet_parse_link(iface, frame, packet, &type))
        return PACKET_DROPPED;
    if (UNLIKELY(type != RTE_BE16(RTE_ETHER_TYPE_IPV4))) {
        if (type == RTE_BE16(RTE_ETHER_TYPE_ARP))
            return PACKET_ARP;
        DROP(iface, ether_type);
        return PACKET_DROPPED;
    }
    const struct rte_ipv4_hdr *ip = (const void *)packet->head.data;
    if (!packet_parse_ip(iface, packet))
        return PACKET_DROPPED;
    if (LIKELY(ip->next_proto_id == IPPROTO_TCP))
        return PACKET_TCP;
    if (ip->next_proto_id == IPPROTO_UDP)
        return PACKET_UDP;
    if (ip->next_proto_id == IPPROTO_ICMP)
        return PACKET_ICMP;
    DROP(iface, ip_protocol);
    return PACKET_DROPPED;
}
