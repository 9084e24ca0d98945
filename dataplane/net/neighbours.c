#include "net/neighbours.h"

#define LIFETIME_US (60 * US_PER_SECOND)
#define EPOCH_US (LIFETIME_US / 4)
#define AGE_INTERVAL_US (US_PER_SECOND / 2)
// RFC 1122, 2.3.2.1: at most one request a second for an address.
#define REQUEST_INTERVAL_US US_PER_SECOND
#define MAX_REQUESTS 5
// RFC 5227, 1.1.
#define ANNOUNCEMENTS 2
#define ANNOUNCE_INTERVAL_US (2 * US_PER_SECOND)

static const struct rte_ether_addr everyone = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

bool neighbours_create(struct neighbours *neighbours, struct iface *iface)
{
    neighbours->iface = iface;
    neighbours->announce_at_us = NEVER;
    neighbours->age_at_us = NEVER;
    return table_create(&neighbours->table, NEIGHBOURS_MAX, iface->config.socket);
}

void neighbours_destroy(struct neighbours *neighbours)
{
    table_destroy(&neighbours->table);
}

static void send_arp(struct iface *iface, uint16_t opcode, const struct rte_ether_addr *to,
                     in_addr_t target)
{
    struct rte_mbuf *frame = iface_new_frame(iface);
    if (frame == NULL)
        return;
    const uint32_t length = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN;
    memset(rte_pktmbuf_mtod(frame, char *), 0, length);
    struct rte_arp_hdr *arp = (void *)iface_write_link(iface, frame, to);
    ((rte_be16_t *)(void *)arp)[-1] = RTE_BE16(RTE_ETHER_TYPE_ARP);
    *arp = (struct rte_arp_hdr){
        .arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
        .arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
        .arp_hlen = RTE_ETHER_ADDR_LEN,
        .arp_plen = sizeof(in_addr_t),
        .arp_opcode = rte_cpu_to_be_16(opcode),
        .arp_data = {.arp_sha = iface->config.mac, .arp_sip = iface->address, .arp_tip = target},
    };
    if (opcode == RTE_ARP_OP_REPLY)
        arp->arp_data.arp_tha = *to;
    iface_queue(iface, frame, length);
}

static void ask(struct neighbours *neighbours, struct neighbour *entry)
{
    entry->requests++;
    entry->since_us = neighbours->iface->now_us;
    COUNT(neighbours->iface, arp_requests_sent);
    send_arp(neighbours->iface, RTE_ARP_OP_REQUEST, &everyone, entry->address);
}

// Moves the last entry into the gap.
static void forget(struct neighbours *neighbours, struct neighbour *entry)
{
    table_remove(&neighbours->table, entry->address);
    struct neighbour *last = &neighbours->entries[--neighbours->count];
    if (entry != last) {
        *entry = *last;
        table_remove(&neighbours->table, entry->address);
        table_add(&neighbours->table, entry->address, entry);
    }
    UNCOUNT(neighbours->iface, arp_neighbours);
}

static struct neighbour *add(struct neighbours *neighbours, in_addr_t address)
{
    if (neighbours->count == NEIGHBOURS_MAX)
        forget(neighbours, &neighbours->entries[neighbours->next_victim++ % NEIGHBOURS_MAX]);
    struct neighbour *entry = &neighbours->entries[neighbours->count++];
    *entry = (struct neighbour){.address = address};
    table_add(&neighbours->table, address, entry);
    COUNT(neighbours->iface, arp_neighbours);
    neighbours->age_at_us = MIN(neighbours->age_at_us, neighbours->iface->now_us + AGE_INTERVAL_US);
    return entry;
}

bool neighbours_resolve(struct neighbours *neighbours, in_addr_t address,
                        struct rte_ether_addr *mac)
{
    in_addr_t next_hop = iface_next_hop(neighbours->iface, address);
    if (next_hop == 0)
        return false;
    struct neighbour *entry = table_find(&neighbours->table, next_hop);
    if (entry == NULL) {
        entry = add(neighbours, next_hop);
        ask(neighbours, entry);
    }
    entry->is_used = true;
    if (entry->is_known)
        *mac = entry->mac;
    return entry->is_known;
}

void neighbours_refresh(struct neighbours *neighbours, in_addr_t address,
                        struct rte_ether_addr *mac)
{
    if (neighbours->count < NEIGHBOURS_MAX ||
        table_find(&neighbours->table, iface_next_hop(neighbours->iface, address)) != NULL)
        neighbours_resolve(neighbours, address, mac);
}

void neighbours_doubt(struct neighbours *neighbours, in_addr_t address)
{
    struct iface *iface = neighbours->iface;
    in_addr_t next_hop = iface_next_hop(iface, address);
    if (next_hop == 0)
        return;
    struct neighbour *entry = table_find(&neighbours->table, next_hop);
    if (entry == NULL)
        ask(neighbours, add(neighbours, next_hop));
    else if (entry->requests == 0 && iface->now_us >= entry->since_us + REQUEST_INTERVAL_US)
        ask(neighbours, entry);
}

void neighbours_announce(struct neighbours *neighbours)
{
    neighbours->announcements_left = ANNOUNCEMENTS;
    neighbours->announce_at_us = neighbours->iface->now_us;
}

static void confirm(struct neighbours *neighbours, struct neighbour *entry,
                    const struct rte_ether_addr *mac)
{
    if (!entry->is_known || !rte_is_same_ether_addr(&entry->mac, mac))
        neighbours->epoch++;
    *entry = (struct neighbour){
        .address = entry->address,
        .mac = *mac,
        .is_known = true,
        .since_us = neighbours->iface->now_us,
    };
}

bool neighbours_input(struct neighbours *neighbours, const struct packet *packet)
{
    struct iface *iface = neighbours->iface;
    const struct rte_arp_hdr *arp = (const void *)packet->head.data;
    if (packet->head.length < sizeof(*arp))
        return DROP(iface, truncated);
    struct rte_ether_addr mac = arp->arp_data.arp_sha;
    in_addr_t sender = arp->arp_data.arp_sip;
    bool is_request = arp->arp_opcode == RTE_BE16(RTE_ARP_OP_REQUEST);
    // RFC 826, and RFC 1812, 3.3.2 for the sender's address.
    if (arp->arp_hardware != RTE_BE16(RTE_ARP_HRD_ETHER) ||
        arp->arp_protocol != RTE_BE16(RTE_ETHER_TYPE_IPV4) || arp->arp_hlen != RTE_ETHER_ADDR_LEN ||
        arp->arp_plen != sizeof(in_addr_t) || !rte_is_valid_assigned_ether_addr(&mac) ||
        (!is_request && arp->arp_opcode != RTE_BE16(RTE_ARP_OP_REPLY)))
        return DROP(iface, arp_malformed);
    // RFC 5227, 2.4. A link may also hand our own announcement back.
    if (sender == iface->address)
        return rte_is_same_ether_addr(&mac, &iface->config.mac) ? DROP(iface, arp_other_address)
                                                                : DROP(iface, arp_address_conflict);

    bool is_for_us = arp->arp_data.arp_tip == iface->address;
    struct neighbour *entry = table_find(&neighbours->table, sender);
    // Hosts that merely ask never push out an entry that we asked for.
    if (entry == NULL && is_for_us && neighbours->count < NEIGHBOURS_MAX &&
        iface_is_peer_address(iface, sender) && iface_next_hop(iface, sender) == sender)
        entry = add(neighbours, sender);
    if (entry != NULL)
        confirm(neighbours, entry, &mac);
    else if (!is_for_us)
        return DROP(iface, arp_other_address);
    if (is_for_us && is_request && iface->config.core == 0)
        send_arp(iface, RTE_ARP_OP_REPLY, &mac, sender);
    return true;
}

// An old entry that is in use keeps serving while it is asked for again.
static void age(struct neighbours *neighbours, struct neighbour *entry)
{
    bool is_asking = entry->requests > 0;
    if (neighbours->iface->now_us <
        entry->since_us + (is_asking ? REQUEST_INTERVAL_US : LIFETIME_US))
        return;
    if (is_asking ? entry->requests < MAX_REQUESTS : entry->is_used) {
        ask(neighbours, entry);
        return;
    }
    if (is_asking)
        COUNT(neighbours->iface, arp_unanswered);
    forget(neighbours, entry);
}

void neighbours_run_timers(struct neighbours *neighbours)
{
    struct iface *iface = neighbours->iface;
    if (iface->now_us >= neighbours->announce_at_us) {
        send_arp(iface, RTE_ARP_OP_REQUEST, &everyone, iface->address);
        neighbours->announce_at_us =
            --neighbours->announcements_left > 0 ? iface->now_us + ANNOUNCE_INTERVAL_US : NEVER;
    }
    if (iface->now_us < neighbours->age_at_us)
        return;
    for (unsigned i = neighbours->count; i-- > 0;)
        age(neighbours, &neighbours->entries[i]);
    neighbours->age_at_us = neighbours->count > 0 ? iface->now_us + AGE_INTERVAL_US : NEVER;
    if (iface->now_us >= neighbours->epoch_ends_us) {
        neighbours->epoch++;
        neighbours->epoch_ends_us = iface->now_us + EPOCH_US;
    }
}
