// A workload as a capture file of UDP frames, for packet generators to replay.
#pragma once

#include <net/ethernet.h>

#include "tests/bench/load.h"

struct pcap_plan {
    const char *path;
    struct ether_addr source_mac;
    struct ether_addr server_mac;
    struct in_addr source;
    uint64_t vlan; // 0 for none
    uint16_t mtu;
};

// Writes `load->requests` frames, whose IDs count up from 0 in network byte order. They use as
// many source ports as `load` has connections, so that RSS spreads them over a server's cores.
bool pcap_write_workload(const struct pcap_plan *plan, const struct load_plan *load,
                         struct workload *workload, struct failure *failure);
