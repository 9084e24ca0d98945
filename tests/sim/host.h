// A stack with its own mbufs, chunks and clock, whose frames go into an array.
#pragma once

#include "base/clock.h"
#include "net/net.h"
#include "tests/unit/unit.h"

#define HOST_FRAMES 4095
#define HOST_PORT 6379
#define ADDRESS(last) htonl(0x0a000000 | (last))

struct host {
    struct net *net;
    struct net_config config;
    struct stream_handler *handler;
    struct chunk_pool chunks;
    void *chunk_memory;
    uint64_t now_ns;
    unsigned port_room; // frames that the port takes at one call
    unsigned refusals;  // calls at which it takes none
    unsigned sent_count;
    struct rte_mbuf *sent[HOST_FRAMES];
};

// A cmocka group set-up.
int host_start_eal(void **state);
// For 10.0.0.NUMBER/24, listening on HOST_PORT.
struct net_config host_config(uint8_t number);
void host_start(struct host *host, struct net_config config, struct stream_handler *handler);
// Fails the test unless every mbuf and chunk has come back.
void host_stop(struct host *host);
// One poll and one flush.
void host_step(struct host *host, struct rte_mbuf **frames, unsigned count);
void host_discard_sent(struct host *host);
// A frame from the host's pool, chained in mbufs of `piece` bytes.
struct rte_mbuf *host_frame(struct host *host, const void *data, size_t length, size_t piece);
uint64_t host_counter(const struct host *host, const char *name);
