#include "drivers/port_config.h"

#include <sys/param.h>

#define RX_CHECKSUMS RTE_ETH_RX_OFFLOAD_CHECKSUM
#define TX_CHECKSUMS \
    (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM)
#define RSS_FLOWS (RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP)
#define USUAL_RSS_KEY_SIZE 40

// The VLAN filter stays off elsewhere: i40e's does not work alone from firmware 8.4 on.
static const struct port_quirks all_quirks[] = {
    {"net_ena", .ignores_mtu = true},
    // More queues need a "large VF", which most physical functions do not grant.
    {"net_iavf", .max_queues = 16, .drops_unlisted_vlan = true},
    // The 82599's table has four bits for a queue.
    {"net_ixgbe", .max_queues = 16, .blocks_when_full = true},
    {"net_ixgbe_vf", .drops_unlisted_vlan = true},
    {"net_virtio", .drops_unlisted_vlan = true},
    {"net_vmxnet3", .needs_power_of_two = true},
    {0},
};

static const struct port_quirks *quirks_of(const char *driver)
{
    const struct port_quirks *quirks = all_quirks;
    while (quirks->driver != NULL && strcmp(quirks->driver, driver) != 0)
        quirks++;
    return quirks;
}

static uint16_t rss_queue_count(const struct port_plan *plan, const struct rte_eth_dev_info *info,
                                const struct port_quirks *quirks)
{
    if ((info->flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_TCP) == 0 ||
        info->hash_key_size > NET_RSS_KEY_SIZE)
        return 1;
    uint16_t count = MIN(plan->queue_count, MIN(info->max_rx_queues, info->max_tx_queues));
    if (quirks->max_queues != 0)
        count = MIN(count, quirks->max_queues);
    return quirks->needs_power_of_two ? (uint16_t)rte_align32prevpow2(count) : count;
}

static uint64_t all_or_none(uint64_t wanted, uint64_t offered)
{
    return (offered & wanted) == wanted ? wanted : 0;
}

bool port_config_make(struct port_config *config, const struct port_plan *plan,
                      const struct rte_eth_dev_info *info, struct net_steering *steering,
                      struct failure *failure)
{
    const struct port_quirks *quirks = quirks_of(info->driver_name);
    *config =
        (struct port_config){quirks, (uint16_t)plan->queue_count, .rx_queue = info->default_rxconf};
    if (plan->kind->is_software)
        return true;
    if (plan->mtu > info->max_mtu)
        return port_plan_fail_mtu(plan, info->max_mtu, failure);

    struct rte_eth_conf *device = &config->device;
    device->intr_conf.lsc = plan->is_pci && (*info->dev_flags & RTE_ETH_DEV_INTR_LSC) != 0;
    device->intr_conf.rmv = plan->is_pci && (*info->dev_flags & RTE_ETH_DEV_INTR_RMV) != 0;
    device->rxmode.mtu = plan->mtu;
    device->rxmode.offloads = all_or_none(RX_CHECKSUMS, info->rx_offload_capa);
    device->txmode.offloads = all_or_none(TX_CHECKSUMS, info->tx_offload_capa);
    if (plan->vlan != 0 && quirks->drops_unlisted_vlan)
        device->rxmode.offloads |= info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER;

    config->queue_count = rss_queue_count(plan, info, quirks);
    if (config->queue_count > 1) {
        config->rx_queue.rx_drop_en |= quirks->blocks_when_full;
        device->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        // Drivers ignore or refuse a key of any length but their own: 52 on i40e and ice, else 40.
        device->rx_adv_conf.rss_conf = (struct rte_eth_rss_conf){
            .rss_key = steering->key,
            .rss_key_len = info->hash_key_size != 0 ? info->hash_key_size : USUAL_RSS_KEY_SIZE,
            .rss_hf = RSS_FLOWS & info->flow_type_rss_offloads,
        };
    }
    return true;
}

bool port_table_make(struct port_table *table, uint16_t size, uint16_t queue_count,
                     struct net_steering *steering)
{
    if (!rte_is_power_of_2(size) || size > PORT_MAX_TABLE_SIZE)
        return false;
    // A smaller table would leave some cores with nothing.
    if (size >= steering->core_count)
        steering->table_size = size;
    *table = (struct port_table){0};
    for (unsigned i = 0; i < size; i++) {
        struct rte_eth_rss_reta_entry64 *group = &table->groups[i / RTE_ETH_RETA_GROUP_SIZE];
        unsigned place = i % RTE_ETH_RETA_GROUP_SIZE;
        group->mask |= UINT64_C(1) << place;
        group->reta[place] = (uint16_t)(i % steering->core_count % queue_count);
    }
    return true;
}
