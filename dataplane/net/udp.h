// UDP (RFC 768) on one port, for listed sources only.
#pragma once

#include "net/neighbours.h"

#define UDP_HEADER_SIZE sizeof(struct rte_udp_hdr)

// The datagram between udp_begin and udp_end.
struct udp_draft {
    struct rte_mbuf *frame;
    struct rte_ether_addr next_hop;
    in_addr_t address;
    in_port_t port;
};

// Replaces `held` with a copy of `range` in one mbuf, and returns the copy's bytes. NULL if it
// fails.
const char *udp_join_chain(struct iface *iface, struct frame_range range, struct rte_mbuf **held);
char *udp_begin(struct neighbours *neighbours, struct udp_draft *draft,
                const struct datagram_peer *peer, size_t *capacity);
void udp_end(struct iface *iface, struct udp_draft *draft, size_t length);

static inline bool udp_is_listed(const struct net_config *config, in_addr_t source)
{
    for (unsigned i = 0; i < config->udp_source_count; i++) {
        const struct net_subnet *subnet = &config->udp_sources[i];
        if (((source ^ subnet->address.s_addr) & netmask_of(subnet->prefix_length)) == 0)
            return true;
    }
    return false;
}

// In the two words by which a handler copies it: a load that spans several fresh stores stalls.
ALWAYS_INLINE void udp_note_sender(struct datagram_peer *peer, in_addr_t address, in_port_t port,
                                   const struct rte_ether_addr *mac)
{
    _Static_assert(offsetof(struct datagram_peer, next_hop) == 6, "address, port, next hop");
    uint64_t mac_start = load_u32(mac->addr_bytes);
    store_u64(peer, address | (uint64_t)port << 32 | mac_start << 48);
    store_u32(peer->next_hop + 2, load_u32(mac->addr_bytes + 2));
}

// `*held` is the packet's frame. A chain is swapped for a copy in one mbuf.
ALWAYS_INLINE bool udp_input(struct iface *iface, struct stream_handler *handler,
                             const struct packet *packet, struct rte_mbuf **held)
{
    const struct rte_udp_hdr *udp = (const void *)packet->head.data;
    if (packet->head.length < UDP_HEADER_SIZE)
        return DROP(iface, truncated);
    if (iface->config.udp_port == 0 || rte_be_to_cpu_16(udp->dst_port) != iface->config.udp_port)
        return DROP(iface, udp_port);
    // A reply can be far larger than its request, and a source is easily forged (RFC 8085, 6).
    if (!udp_is_listed(&iface->config, packet->source))
        return DROP(iface, udp_source);
    // RFC 768. Port 0 could not be answered.
    if (rte_be_to_cpu_16(udp->dgram_len) != packet->body.length || udp->src_port == 0)
        return DROP(iface, udp_malformed);
    // RFC 1122, 4.1.3.4: 0 means that the sender computed none.
    if (udp->dgram_cksum != 0 && !packet_checksum_is_good(iface, packet, IPPROTO_UDP))
        return DROP(iface, udp_checksum);

    struct datagram_peer from;
    udp_note_sender(&from, packet->source, udp->src_port, frame_sender(packet->body.frame));
    struct bytes whole = {packet->head.data, packet->body.length};
    if (UNLIKELY(packet->head.length < whole.length)) {
        whole.data = udp_join_chain(iface, packet->body, held);
        if (whole.data == NULL)
            return DROP(iface, udp_no_room);
    }
    COUNT(iface, udp_received);
    handler->datagram(handler, bytes_after(whole, UDP_HEADER_SIZE), &from);
    return true;
}
