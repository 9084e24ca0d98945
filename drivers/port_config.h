// What to ask of a port, worked out from its driver's description of it. Each NIC driver has its
// quirks here. Nothing here touches a device, so tests can describe NICs that are not at hand.
#pragma once

#include <rte_ethdev.h>

#include "drivers/port_plan.h"

#define PORT_MAX_TABLE_SIZE 2048

struct port_quirks {
    const char *driver;
    uint16_t max_queues;      // that RSS can reach, where the driver claims more; else 0
    bool needs_power_of_two;  // of queues
    bool ignores_mtu;         // in its configuration, so it is set apart
    bool drops_unlisted_vlan; // even with its filter off
    // One full queue holds up the others, unless it is told to drop. It counts those drops apart.
    bool blocks_when_full;
};

struct port_config {
    const struct port_quirks *quirks;
    uint16_t queue_count;
    struct rte_eth_conf device;
    struct rte_eth_rxconf rx_queue;
};

struct port_table {
    struct rte_eth_rss_reta_entry64 groups[PORT_MAX_TABLE_SIZE / RTE_ETH_RETA_GROUP_SIZE];
};

// The configuration points at the key in `steering`.
bool port_config_make(struct port_config *config, const struct port_plan *plan,
                      const struct rte_eth_dev_info *info, struct net_steering *steering,
                      struct failure *failure);
// Fills a redirection table of `size` entries, and makes `steering` agree with it. False if the
// port has none that can be used.
bool port_table_make(struct port_table *table, uint16_t size, uint16_t queue_count,
                     struct net_steering *steering);
