// What a device will need, worked out from its name before DPDK starts. Each kind of virtual
// device has its quirks here.
#pragma once

#include "api/settings.h"
#include "net/net.h"

struct port_kind {
    const char *prefix; // of the device's name
    // It copies frames in software: no DMA, no real offloads, and no MTU that DPDK can set.
    bool is_software;
    uint16_t max_mtu;
    uint16_t rx_descriptors;
    uint16_t tx_descriptors;
    uint16_t held_frames;       // the mbufs that each queue pair keeps
    const char *queue_argument; // the driver argument that fixes the number of queues
    int socket_family;          // of the kernel socket behind each queue; 0 for none
    size_t late_memory;         // what it maps or touches after it has started
};

struct port_plan {
    const struct port_kind *kind;
    char device[SETTINGS_MAX_VALUE + 64]; // with the driver arguments that we add
    char name[64];                        // without any
    char memif_socket[108];               // empty for other devices
    bool is_pci;
    bool awaits_link;
    struct in_addr address;
    uint16_t vlan;
    uint16_t mtu;
    unsigned core_count;
    unsigned queue_count; // at most
    unsigned frame_count;
    uint16_t frame_room; // an mbuf's, with its headroom
};

// `stack_frames` is how many mbufs each core may keep.
bool port_plan_make(struct port_plan *plan, const char *device, const struct net_config *stack,
                    unsigned core_count, unsigned stack_frames, struct failure *failure);
// What the port and its mbufs take from DPDK's heap, at most.
size_t port_plan_heap_size(const struct port_plan *plan);
// A bifurcated NIC is also the kernel's interface number `interface`, which gets no frames while
// the port runs. Fails if that has another address than ours.
bool port_plan_check_sharing(const struct port_plan *plan, unsigned interface,
                             struct failure *failure);
// Returns false.
bool port_plan_fail_mtu(const struct port_plan *plan, unsigned most, struct failure *failure);
// Says why DPDK may have found no port by this name. Returns false.
bool port_plan_fail_probe(const struct port_plan *plan, struct failure *failure);
