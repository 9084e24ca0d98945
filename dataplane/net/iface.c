#include "net/iface.h"

#define OFFLOAD_MAX_FAILURES 4

void iface_init(struct iface *iface, const struct net_config *config, uint64_t now_us)
{
    *iface = (struct iface){
        .now_us = now_us,
        .address = config->local.address.s_addr,
        .netmask = netmask_of(config->local.prefix_length),
        .link_size = config->vlan != 0 ? NET_FRAME_OVERHEAD : RTE_ETHER_HDR_LEN,
        .offload = config->tx_checksum_offload ? OFFLOAD_ON_TRIAL : OFFLOAD_OFF,
        .stalled_since_us = NEVER,
        .config = *config,
    };
    const rte_be16_t types[] = {RTE_BE16(RTE_ETHER_TYPE_VLAN), rte_cpu_to_be_16(config->vlan),
                                RTE_BE16(RTE_ETHER_TYPE_IPV4)};
    size_t first = config->vlan != 0 ? 0 : 2;
    memcpy(iface->link_rest, &config->mac, RTE_ETHER_ADDR_LEN);
    memcpy(iface->link_rest + RTE_ETHER_ADDR_LEN, &types[first],
           sizeof(types) - first * sizeof(types[0]));
}

static void finish_checksums(struct iface *iface)
{
    for (unsigned i = 0; i < iface->unsummed_count; i++) {
        struct rte_udp_hdr *udp = iface->unsummed[i];
        uint64_t sum = checksum_sum((const char *)udp, rte_be_to_cpu_16(udp->dgram_len));
        uint16_t checksum = ~checksum_fold(sum);
        udp->dgram_cksum = checksum != 0 ? checksum : UINT16_MAX; // RFC 768
    }
    iface->unsummed_count = 0;
}

void iface_transmit(struct iface *iface)
{
    if (iface->queued == 0)
        return;
    finish_checksums(iface);
    unsigned sent =
        iface->config.transmit(iface->config.transmit_context, iface->queue, iface->queued);
    counter_add(&iface->counters.net_frames_sent, sent);
    iface->queued -= sent;
    if (sent > 0)
        iface->stalled_since_us = NEVER;
    if (iface->queued > 0) {
        COUNT(iface, net_transmit_stalls);
        memmove(iface->queue, iface->queue + sent, iface->queued * sizeof(struct rte_mbuf *));
    }
}

bool iface_make_room(struct iface *iface)
{
    if (iface->queued == IFACE_QUEUE_SIZE)
        iface_transmit(iface);
    if (iface->queued == IFACE_QUEUE_SIZE)
        return false;
    // The pool gives all that is asked for or nothing.
    for (unsigned count = IFACE_SPARE_FRAMES; iface->spare_count == 0; count /= 2) {
        if (count == 0) {
            COUNT(iface, net_mbuf_shortages);
            return false;
        }
        if (rte_mempool_get_bulk(iface->config.pool, (void **)iface->spares, count) == 0)
            iface->spare_count = count;
    }
    return true;
}

void iface_return_spares(struct iface *iface)
{
    if (iface->spare_count > 0)
        rte_mempool_put_bulk(iface->config.pool, (void **)iface->spares, iface->spare_count);
    iface->spare_count = 0;
}

void iface_judge_offload(struct iface *iface, bool first_try_arrived)
{
    if (first_try_arrived) {
        iface->offload = OFFLOAD_PROVEN;
    } else if (++iface->offload_failures == OFFLOAD_MAX_FAILURES) {
        iface->offload = OFFLOAD_OFF;
        COUNT(iface, net_offload_abandoned);
    }
}
