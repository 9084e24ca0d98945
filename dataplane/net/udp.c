#include "net/udp.h"

const char *udp_join_chain(struct iface *iface, struct frame_range range, struct rte_mbuf **held)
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
    uint64_t pseudo = checksum_pseudo_header(iface->address, draft->address, IPPROTO_UDP, size);
    store_u64(udp, header | (uint64_t)checksum_fold(pseudo) << 48);
    bool offload = iface->offload == OFFLOAD_PROVEN;
    if (!offload)
        iface->unsummed[iface->unsummed_count++] = (struct rte_udp_hdr *)udp;
    iface_send_ip(iface, frame, &draft->next_hop, draft->address, IPPROTO_UDP, size,
                  offload ? RTE_MBUF_F_TX_UDP_CKSUM : 0);
    COUNT(iface, udp_sent);
}
