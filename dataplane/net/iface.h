// What all protocols of a stack share: its addresses, the time, the counters and the way out.
#pragma once

#include <rte_ip.h>
#include <rte_udp.h>

#include "net/checksum.h"
#include "net/counters.h"
#include "net/net.h"
#include "net/timer_wheel.h"

#define IFACE_QUEUE_SIZE 256
#define IFACE_SPARE_FRAMES 32
#define IP_HEADER_SIZE 20
#define IP_TIME_TO_LIVE 64

#define COUNT(iface, name) counter_add(&(iface)->counters.name, 1)
#define UNCOUNT(iface, name) counter_add(&(iface)->counters.name, UINT64_MAX)
// Counts a drop, and is false.
#define DROP(iface, reason) iface_drop(&(iface)->counters.drop_##reason)

// Some ports claim to fill in checksums and do not. So at first only new TCP data is left to the
// port, until a peer acknowledges some of it.
enum offload {
    OFFLOAD_OFF,
    OFFLOAD_ON_TRIAL,
    OFFLOAD_PROVEN
};

struct iface {
    uint64_t now_us;
    in_addr_t address;
    in_addr_t netmask;
    uint8_t link_size;     // of the Ethernet header, with its tag
    uint8_t link_rest[12]; // that header after the destination, for IPv4
    enum offload offload;
    unsigned offload_failures;
    unsigned queued;
    unsigned spare_count;
    unsigned unsummed_count;
    uint64_t stalled_since_us; // NEVER unless the port or the pool is holding frames up
    struct net_config config;
    struct net_counters counters;
    struct rte_mbuf *queue[IFACE_QUEUE_SIZE];
    // Taken from the pool in bulk, and not yet reset. None is kept beyond a flush.
    struct rte_mbuf *spares[IFACE_SPARE_FRAMES];
    // Queued datagrams whose checksum covers only the pseudo-header. Summing waits for
    // iface_transmit, because reading a payload that was just written in pieces stalls.
    struct rte_udp_hdr *unsummed[IFACE_QUEUE_SIZE];
};

void iface_init(struct iface *iface, const struct net_config *config, uint64_t now_us);
// Offers the queued frames to the port.
void iface_transmit(struct iface *iface);
// Makes sure of a spare frame, and of room in the queue. False if the port or the pool is behind.
bool iface_make_room(struct iface *iface);
void iface_return_spares(struct iface *iface);
// Takes the news that a peer got new data, or only got it when it was sent again.
void iface_judge_offload(struct iface *iface, bool first_try_arrived);

static inline bool iface_drop(struct counter *reason)
{
    counter_add(reason, 1);
    return false;
}

static inline in_addr_t netmask_of(unsigned prefix_length)
{
    return rte_cpu_to_be_32((uint32_t)(UINT64_MAX << (32 - prefix_length)));
}

static inline bool iface_is_on_link(const struct iface *iface, in_addr_t address)
{
    return ((address ^ iface->address) & iface->netmask) == 0;
}

// 0 if there is no route.
static inline in_addr_t iface_next_hop(const struct iface *iface, in_addr_t address)
{
    return iface_is_on_link(iface, address) ? address : iface->config.gateway.s_addr;
}

// Whether another host can have this address (RFC 1122, 3.2.1.3; RFC 3021 for a /31).
static inline bool iface_is_peer_address(const struct iface *iface, in_addr_t address)
{
    if (iface_is_on_link(iface, address) && iface->netmask != 0) {
        bool is_broadcast = (address | iface->netmask) == INADDR_BROADCAST;
        return address != iface->address &&
               (!is_broadcast || iface->config.local.prefix_length > 30);
    }
    uint8_t network = (uint8_t)address;
    bool is_foreign_loopback = network == IN_LOOPBACKNET && (uint8_t)iface->address != network;
    return network != 0 && network < 224 && !is_foreign_loopback && address != iface->address;
}

// An empty frame that iface_queue has room for. NULL if the port or the pool is behind.
ALWAYS_INLINE struct rte_mbuf *iface_new_frame(struct iface *iface)
{
    if (UNLIKELY(iface->spare_count == 0 || iface->queued == IFACE_QUEUE_SIZE) &&
        !iface_make_room(iface))
        return NULL;
    struct rte_mbuf *frame = iface->spares[--iface->spare_count];
    rte_pktmbuf_reset(frame);
    return frame;
}

ALWAYS_INLINE void iface_queue(struct iface *iface, struct rte_mbuf *frame, uint32_t length)
{
    frame->data_len = length;
    frame->pkt_len = length;
    iface->queue[iface->queued++] = frame;
}

// Writes the Ethernet header of an IPv4 packet, and returns what follows it.
ALWAYS_INLINE char *iface_write_link(const struct iface *iface, struct rte_mbuf *frame,
                                     const struct rte_ether_addr *to)
{
    char *start = rte_pktmbuf_mtod(frame, char *);
    char *end = start + iface->link_size;
    memcpy(start, to, sizeof(*to));
    memcpy(start + sizeof(*to), iface->link_rest, sizeof(iface->link_rest));
    return end;
}

ALWAYS_INLINE char *iface_ip_payload(const struct iface *iface, struct rte_mbuf *frame)
{
    return rte_pktmbuf_mtod_offset(frame, char *, iface->link_size + IP_HEADER_SIZE);
}

// Puts headers before the `length` bytes at iface_ip_payload, and queues the frame. `offload` is 0,
// or the mbuf flag for the TCP or UDP checksum.
ALWAYS_INLINE void iface_send_ip(struct iface *iface, struct rte_mbuf *frame,
                                 const struct rte_ether_addr *next_hop, in_addr_t to,
                                 uint8_t protocol, uint32_t length, uint64_t offload)
{
    // A packet that may not be fragmented needs no identification (RFC 6864).
    uint32_t first = RTE_IPV4_VHL_DEF | (uint32_t)rte_cpu_to_be_16(IP_HEADER_SIZE + length) << 16;
    uint32_t second = (uint32_t)RTE_BE16(RTE_IPV4_HDR_DF_FLAG) << 16;
    uint32_t third = IP_TIME_TO_LIVE | (uint32_t)protocol << 8;
    in_addr_t from = iface->address;
    if (offload != 0) {
        frame->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM | offload;
        frame->tx_offload = rte_mbuf_tx_offload(iface->link_size, IP_HEADER_SIZE, 0, 0, 0, 0, 0);
    } else {
        third |= ~(uint32_t)checksum_fold((uint64_t)first + second + third + from + to) << 16;
    }
    uint32_t frame_length = iface->link_size + IP_HEADER_SIZE + length;
    char *ip = iface_write_link(iface, frame, next_hop);
    store_u64(ip, first | (uint64_t)second << 32);
    store_u64(ip + 8, third | (uint64_t)from << 32);
    store_u32(ip + 16, to);
    iface_queue(iface, frame, frame_length);
}
