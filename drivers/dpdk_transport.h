// One core's transport on a DPDK port. Private to the DPDK driver.
//
//   own queue -> steer -+-> own stack <- own inbox
//                       +-> other cores' inboxes, a batch for each
#pragma once

#include <rte_ring.h>

#include "base/counter.h"
#include "drivers/capture.h"
#include "drivers/port.h"
#include "drivers/sleeper.h"
#include "net/net.h"

#define DPDK_INBOX_SIZE 2048

struct dpdk_transport {
    _Alignas(CACHE_LINE) struct transport transport;
    struct port *port;
    struct capture *capture;
    struct net *net;
    struct rte_ring *inbox;          // NULL with a single core
    struct dpdk_transport *siblings; // every core's
    unsigned core;
    unsigned core_count;
    _Atomic bool link_changed; // set by DPDK's interrupt thread

    _Alignas(CACHE_LINE) struct counter handed_over;
    struct counter handover_drops;

    _Alignas(CACHE_LINE) struct sleeper sleeper;
};

// `port`, `capture`, `siblings`, `core` and `core_count` must be set. Completes `config` from the
// port. Destroy the transport even if this fails.
bool dpdk_transport_init(struct dpdk_transport *self, struct net_config config,
                         struct failure *failure);
void dpdk_transport_destroy(struct dpdk_transport *self);
