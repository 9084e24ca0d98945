// One core's network stack: frames in, streams and datagrams out. It knows no port and no clock.
//
//   driver: rx burst -> net_steer -> net_poll -> handler -> net_send -> net_flush -> transmit
//
// Most functions serve the operation of the same name in base/transport.h, and keep its contract.
// The EAL must be up. Run on a thread that has an lcore ID, so that the mempool's cache is used.
#pragma once

#include <rte_ether.h>
#include <rte_mbuf.h>

#include "base/failure.h"
#include "base/transport.h"
#include "net/steering.h"

#define NET_MAX_BURST 64
#define NET_MIN_MTU 576
#define NET_MAX_MTU 9600
#define NET_MAX_SUBNETS 16
// What a frame adds to the MTU: the Ethernet header and a VLAN tag.
#define NET_FRAME_OVERHEAD 18
// The most mbufs that a stack holds, apart from `reassembly_frames`. A chain counts as one.
#define NET_HELD_FRAMES 544

struct net_subnet {
    struct in_addr address;
    unsigned prefix_length;
};

// Takes the first frames, up to all `count`, and returns how many. The rest are offered again.
typedef uint16_t net_transmit(void *context, struct rte_mbuf **frames, uint16_t count);

struct net_config {
    struct rte_ether_addr mac;
    uint16_t vlan; // 0 for none. Tags are read and written in software
    uint16_t mtu;
    bool is_local; // the peers are this machine's, so their kernel works on our core as we send
    struct net_subnet local;
    struct in_addr gateway; // 0 for none

    uint16_t tcp_port; // to accept on; 0 for none
    uint16_t udp_port; // 0 turns UDP off
    unsigned udp_source_count;
    struct net_subnet udp_sources[NET_MAX_SUBNETS]; // all other sources are dropped

    uint32_t max_connections;
    uint32_t lent_connections;  // how many of those wait for room from net_add_page
    uint32_t reassembly_frames; // the most mbufs kept for segments that came out of order
    uint32_t receive_window;    // bytes that may still come after `pause`; 0 for 256 KB

    bool rx_checksum_offload; // believe the port when it calls an IPv4, TCP or UDP checksum good
    bool tx_checksum_offload; // leave all three to the port

    const struct net_steering *steering; // NULL for a single core. Must outlive the stack
    unsigned core;                       // this stack's index in `steering`
    int socket;                          // NUMA node, or SOCKET_ID_ANY
    uint64_t seed;                       // 0 for random secrets; any other makes a run repeatable

    // For frames to send. After its headroom, an mbuf must hold `mtu` + NET_FRAME_OVERHEAD bytes.
    struct rte_mempool *pool;
    net_transmit *transmit;
    void *transmit_context;
};

struct net;

// What net_create takes from the EAL's heap, at most. Works before the EAL is up.
size_t net_memory_size(const struct net_config *config);
// The most that it will want through net_add_page. The stack takes no other memory.
size_t net_lent_size(const struct net_config *config);
struct net *net_create(const struct net_config *config, uint64_t now_ns, struct failure *failure);
// Resets every peer and frees every mbuf. `transmit` and the streams' chunk pools must still work.
void net_destroy(struct net *net);

// Takes over `count` frames (0 to NET_MAX_BURST), then runs due timers. Frames are only read, so
// cores may share one by its reference count. May be called up to four times for each net_flush.
void net_poll(struct net *net, struct stream_handler *handler, struct rte_mbuf **frames,
              unsigned count, uint64_t now_ns);
// Sends a bounded number of frames, taking turns among streams, and frees the frames received.
void net_flush(struct net *net, uint64_t now_ns);
// For the flushes that follow: see struct transport.
void net_set_stride(struct net *net, unsigned stride);
// When net_poll and net_flush must next run if no frame comes: 0 for at once, UINT64_MAX for never.
uint64_t net_deadline(const struct net *net);
// Tells the neighbours our address. Core 0 does so by itself at start; call it when a link returns.
void net_announce(struct net *net);

// NULL, with errno set, if the peer has no route or no connection or local port is free.
struct stream *net_connect(struct net *net, const union endpoint *peer, void *owner);
void net_send(struct net *net, struct stream *stream);
void net_pause(struct net *net, struct stream *stream, bool paused);
void net_close(struct net *net, struct stream *stream);
void net_abort(struct net *net, struct stream *stream);
bool net_wants_page(const struct net *net, size_t spare);
void net_add_page(struct net *net, void *page);
void net_endpoints(const struct net *net, const struct stream *stream, union endpoint *local,
                   union endpoint *peer);

char *net_datagram_begin(struct net *net, const struct datagram_peer *peer, size_t *capacity);
void net_datagram_end(struct net *net, size_t length);

// Among them are the gauges `tcp_connections` and `net_frames_held`, for finding leaks.
void net_counters(const struct net *net, counter_visitor *visit, void *context);
