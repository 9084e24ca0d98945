// ARP (RFC 826): the Ethernet addresses of the hosts on our link.
#pragma once

#include "net/packet.h"
#include "net/table.h"

#define NEIGHBOURS_MAX 4096

struct neighbour {
    in_addr_t address;
    struct rte_ether_addr mac;
    bool is_known;
    bool is_used;      // since it was last confirmed
    uint8_t requests;  // sent since then
    uint64_t since_us; // when it was confirmed, or last asked for
};

struct neighbours {
    struct iface *iface;
    // Whoever keeps a copy of an address looks it up again when this changes. That also shows
    // which entries are still in use.
    uint32_t epoch;
    unsigned count;
    unsigned next_victim;
    unsigned announcements_left;
    uint64_t announce_at_us;
    uint64_t age_at_us;
    uint64_t epoch_ends_us;
    struct table table;
    struct neighbour entries[NEIGHBOURS_MAX];
};

// The caller has filled in the table's secret.
bool neighbours_create(struct neighbours *neighbours, struct iface *iface);
void neighbours_destroy(struct neighbours *neighbours);

// Finds where to send packets for `address`. If that is unknown, asks, and leaves `mac` alone.
bool neighbours_resolve(struct neighbours *neighbours, in_addr_t address,
                        struct rte_ether_addr *mac);
// The same for one who has a `mac` that works. With more hosts than entries, each would push
// another's out and be asked for without end, so this one pushes none out.
void neighbours_refresh(struct neighbours *neighbours, in_addr_t address,
                        struct rte_ether_addr *mac);
// Packets for `address` go unanswered, so its next hop may have changed (RFC 1122, 2.3.2.1).
void neighbours_doubt(struct neighbours *neighbours, in_addr_t address);
void neighbours_announce(struct neighbours *neighbours);
bool neighbours_input(struct neighbours *neighbours, const struct packet *packet);
void neighbours_run_timers(struct neighbours *neighbours);

static inline uint64_t neighbours_deadline(const struct neighbours *neighbours)
{
    return MIN(neighbours->announce_at_us, neighbours->age_at_us);
}
