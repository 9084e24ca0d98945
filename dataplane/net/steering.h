// Which core owns a frame. The rule is receive-side scaling's: a Toeplitz hash of the addresses
// and ports picks an entry in a table of cores. A port that is given the same key and table puts
// each flow on its owner's queue; any other port works too, at the price of a hand-over.
#pragma once

#include <limits.h>
#include <netinet/in.h>
#include <rte_mbuf.h>

#define NET_RSS_KEY_SIZE 52
#define NET_FLOW_SIZE 12
// ARP: every core keeps its own neighbours. Only core 0 answers.
#define NET_EVERY_CORE UINT_MAX
// The frame belongs to no flow. The core that has it keeps it.
#define NET_ANY_CORE (UINT_MAX - 1)

// Written once, then read by all cores.
struct net_steering {
    unsigned core_count;
    unsigned table_size;           // entry `i` of the table is core `i % core_count`
    uint8_t key[NET_RSS_KEY_SIZE]; // a port with a shorter key takes the first bytes
    uint32_t hash_of_byte[NET_FLOW_SIZE][256];
};

// `table_size` is that of the port's redirection table, a power of two, or 0 if it has none.
void net_steering_init(struct net_steering *steering, unsigned core_count, unsigned table_size);
// A core's index, NET_EVERY_CORE or NET_ANY_CORE. An ICMP error goes to the flow that it quotes.
unsigned net_steer(const struct net_steering *steering, const struct rte_mbuf *frame);
// The core that gets frames from `source` to `destination`. Ports are in network order.
unsigned net_steer_flow(const struct net_steering *steering, in_addr_t source,
                        in_addr_t destination, in_port_t source_port, in_port_t destination_port);
