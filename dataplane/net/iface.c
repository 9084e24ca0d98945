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

void iface_transmit(struct iface *iface)
{
    if (iface->queued == 0)
        return;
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

void iface_judge_offload(struct iface *iface, bool first_try_arrived)
{
    if (first_try_arrived) {
        iface->offload = OFFLOAD_PROVEN;
    } else if (++iface->offload_failures == OFFLOAD_MAX_FAILURES) {
        iface->offload = OFFLOAD_OFF;
        COUNT(iface, net_offload_abandoned);
    }
}
