// UDP (RFC 768) on one port, for listed sources only.
#pragma once

#include "net/neighbours.h"

// The datagram between udp_begin and udp_end.
struct udp_draft {
    struct rte_mbuf *frame;
    struct rte_ether_addr next_hop;
    in_addr_t address;
    in_port_t port;
};

// `*held` is the packet's frame. A chain is swapped for a copy in one mbuf.
bool udp_input(struct iface *iface, struct stream_handler *handler, const struct packet *packet,
               struct rte_mbuf **held);
char *udp_begin(struct neighbours *neighbours, struct udp_draft *draft,
                const struct datagram_peer *peer, size_t *capacity);
void udp_end(struct iface *iface, struct udp_draft *draft, size_t length);
