// What a box knows of its cluster: the key that its boxes share, its own identity, and the map.
#pragma once

#include <sodium.h>

#include "api/cluster_map.h"
#include "engine/engine.h"

struct membership {
    uint8_t key[crypto_auth_KEYBYTES];
    uint64_t incarnation;
    unsigned current; // of `maps`; the admin thread's
    struct cluster_map maps[2];

    // The daemon's record of the tenants and the operator's wishes. The admin thread's.
    int64_t shared_serial;
    size_t shared_length;
    char shared[CLUSTER_MAX_SHARED];
};

// NULL if the system has no memory for it.
struct membership *membership_create(const struct settings *settings);
void membership_destroy(struct membership *membership);

// These three are for the admin thread. Cores get maps through their role's `remap`.
static inline const struct cluster_map *membership_map(const struct membership *membership)
{
    return &membership->maps[membership->current];
}

// Where to put the next map. No core reads it.
static inline struct cluster_map *membership_draft(struct membership *membership)
{
    return &membership->maps[!membership->current];
}

// Makes the draft the map, and returns once every core has taken it.
void membership_publish(struct membership *membership, struct engine *engine);

// MEMBER_NONE if the map lacks it.
uint16_t cluster_map_find(const struct cluster_map *map, uint64_t incarnation);

// A set of slots is named by the sum of these, modulo 2^64.
uint64_t slot_digest(unsigned slot);
