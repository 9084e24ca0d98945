#include "net/udp.h"

#include <rte_udp.h>

#define UDP_HEADER_SIZE sizeof(struct rte_udp_hdr)

static bool is_listed(const struct net_config *config, in_addr_t source)
{
    for (unsigned i = 0; i < config->udp_source_count; i++) {
        const struct net_subnet *subnet = &config->udp_sources[i];
        if (((source ^ subnet->address.s_addr) & netmask_of(subnet->prefix_length)) == 0)
            return true;
    }
    return false;
}

static const char *join_chain(struct iface *iface, struct frame_range range, struct rte_mbuf **held)
{
    struct rte_mbuf *copy = rte_pktmbuf_alloc(iface->config.pool);
    if (copy == NULL || range.length > rte_pktmbuf_tailroom(copy)) {
        rte_pktmbuf_free(copy);
        return NULL;
    }
    frame_range_copy(range, rte_pktmbuf_mtod(copy, char *));
    rte_pktmbuf_free(*held);
    *held = copy;
    return rte_pktmbuf_mtod(copy, const char *);
}

bool udp_input(struct iface *iface, struct stream_handler *handler, const struct packet *packet,
               struct rte_mbuf **held)
{
    const struct rte_udp_hdr *udp = (const void *)packet->head.data;
    if (packet->head.length < UDP_HEADER_SIZE)
        return DROP(iface, truncated);
    if (iface->config.udp_port == 0 || rte_be_to_cpu_16(udp->dst_port) != iface->config.udp_port)
        return DROP(iface, udp_port);
    // A reply can be far larger than its request, and a source is easily forged (RFC 8085, 6).
    if (!is_listed(&iface->config, packet->source))
        return DROP(iface, udp_source);
    // RFC 768. Port 0 could not be answered.
    if (rte_be_to_cpu_16(udp->dgram_len) != packet->body.length || udp->src_port == 0)
        return DROP(iface, udp_malformed);
    // RFC 1122, 4.1.3.4: 0 means that the sender computed none.
    if (udp->dgram_cksum != 0 && !packet_checksum_is_good(iface, packet, IPPROTO_UDP))
        return DROP(iface, udp_checksum);

    struct datagram_peer from = {.address = {packet->source}, .port = udp->src_port};
    memcpy(from.next_hop, frame_sender(packet->body.frame), sizeof(from.next_hop));
    struct bytes whole = {packet->head.data, packet->body.length};
    if (UNLIKELY(packet->head.length < whole.length)) {
        whole.data = join_chain(iface, packet->body, held);
        if (whole.data == NULL)
            return DROP(iface, udp_no_room);
    }
    COUNT(iface, udp_received);
    handler->datagram(handler, bytes_after(whole, UDP_HEADER_SIZE), &from);
    return true;
}

char *udp_begin(struct neighbours *neighbours, struct udp_draft *draft,
                const struct datagram_peer *peer, size_t *capacity)
{
    struct iface *iface = neighbours->iface;
    DEBUG_CHECK(draft->frame == NULL);
    draft->address = peer->address.s_addr;
    draft->port = peer->port;
    memcpy(&draft->next_hop, peer->next_hop, sizeof(draft->next_hop));
    if (iface->config.udp_port != 0 &&
        (!rte_is_zero_ether_addr(&draft->next_hop) ||
         neighbours_resolve(neighbours, draft->address, &draft->next_hop)))
        draft->frame = iface_new_frame(iface);
    if (draft->frame == NULL) {
        COUNT(iface, udp_unsent);
        return NULL;
    }
    *capacity = iface->config.mtu - IP_HEADER_SIZE - UDP_HEADER_SIZE;
    return iface_ip_payload(iface, draft->frame) + UDP_HEADER_SIZE;
}

void udp_end(struct iface *iface, struct udp_draft *draft, size_t length)
{
    struct rte_mbuf *frame = draft->frame;
    draft->frame = NULL;
    if (length == 0) {
        rte_pktmbuf_free(frame);
        return;
    }
    uint32_t size = UDP_HEADER_SIZE + length;
    DEBUG_CHECK(IP_HEADER_SIZE + size <= iface->config.mtu);
    char *udp = iface_ip_payload(iface, frame);
    uint64_t header = rte_cpu_to_be_16(iface->config.udp_port) | (uint64_t)draft->port << 16 |
                      (uint64_t)rte_cpu_to_be_16(size) << 32;
    uint64_t sum = checksum_pseudo_header(iface->address, draft->address, IPPROTO_UDP, size);
    bool offload = iface->offload == OFFLOAD_PROVEN;
    uint16_t checksum = checksum_fold(sum);
    if (!offload) {
        sum += checksum_halves(header) + checksum_sum(udp + UDP_HEADER_SIZE, length);
        checksum = ~checksum_fold(sum);
    }
    store_u64(udp, header | (uint64_t)(checksum != 0 ? checksum : UINT16_MAX) << 48);
    iface_send_ip(iface, frame, &draft->next_hop, draft->address, IPPROTO_UDP, size,
                  offload ? RTE_MBUF_F_TX_UDP_CKSUM : 0);
    COUNT(iface, udp_sent);
}
