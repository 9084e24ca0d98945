// Transports on one DPDK port, through Shrike's own network stack. A process can create one.
#pragma once

#include "drivers/driver.h"

struct dpdk_options {
    struct core_list cores;
    // A PCI address or a vdev string, with any driver arguments. NULL for the private link, which
    // has its own address and no gateway or VLAN.
    const char *device;
    struct subnet address;
    struct in_addr gateway; // zero for none
    uint16_t vlan;          // 0 for none
    uint16_t mtu;           // 0 for the default
    uint16_t listen_port;   // 0 to connect only
    size_t max_streams;     // over all cores
    size_t own_streams;     // for each core; its user lends memory for the rest. 0 for all
    uint16_t udp_port;      // 0 for no UDP; a client sends from it
    struct subnet_list udp_sources;
    bool has_telemetry;
    bool verbose; // let DPDK log to standard error
};

struct driver *dpdk_driver_create(const struct dpdk_options *options, struct failure *failure);
