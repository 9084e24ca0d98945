// A running DPDK port with its mbufs. Queue pair `i` belongs to core `i`; cores beyond the last
// queue get their frames by hand-over and share the transmit queues.
#pragma once

#include <pthread.h>

#include <rte_ether.h>

#include "base/counter.h"
#include "base/transport.h"
#include "drivers/memif_guard.h"
#include "drivers/port_plan.h"
#include "net/steering.h"

#define PORT_CACHE_FRAMES 128

struct port_queue {
    _Alignas(CACHE_LINE) pthread_mutex_t transmit_lock; // a holder may lose its CPU, so no spinning
    bool is_shared;
};

struct port {
    uint16_t id;
    uint16_t queue_count;
    int numa_node;
    int input_fd; // readable when a frame waits; -1 if the port has no such file
    bool rx_checksum_offload;
    bool tx_checksum_offload;
    bool counts_drops_by_queue;
    bool has_guard;
    bool is_pci;
    bool is_xdp;
    _Atomic bool is_lost; // set by the interrupt thread
    unsigned lost_frames; // set by port_close: mbufs that nobody gave back
    struct rte_ether_addr mac;
    struct rte_mempool *pool;
    struct rte_device *device;
    pthread_mutex_t statistics_lock; // for writing these four
    struct counter rx_missed;
    struct counter rx_errors;
    struct counter rx_no_buffer;
    struct counter tx_errors;
    struct net_steering steering;
    _Alignas(CACHE_LINE) struct memif_guard guard;
    struct port_queue queues[SETTINGS_MAX_CORES];
};

// The EAL must be up. Leaves nothing behind if it fails.
bool port_open(struct port *port, const struct port_plan *plan, struct failure *failure);
void port_close(struct port *port);
// Call it about once a second, on the thread that opened the port. Fails if the port has died.
bool port_tend(struct port *port, struct failure *failure);
bool port_link_is_up(const struct port *port);

uint16_t port_receive(struct port *port, uint16_t queue, struct rte_mbuf **frames, uint16_t room);
// Takes the first frames, and returns how many.
uint16_t port_transmit(struct port *port, uint16_t queue, struct rte_mbuf **frames, uint16_t count);
// The port's own counters if `is_reporter`, else zeros, so that a sum over cores is right.
void port_counters(struct port *port, bool is_reporter, counter_visitor *visit, void *context);
