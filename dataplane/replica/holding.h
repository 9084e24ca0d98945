// Keeps a connection's replies until all that they may have seen is on every replica.
#pragma once

#include "replica/shard.h"

#define HOLD_MAX_NEEDS 4
#define NO_SLOT UINT16_MAX

// What some replies wait for: the records up to `stamp`, in these feeds of these stores.
struct need {
    store_set stores;
    feed_set feeds;
    uint64_t stamp;
    uint64_t since; // the node's stamp when the first of them was made
    size_t bytes;
};

// A client's state. The replies themselves are in client->kept.
struct hold {
    // The need of the turn so far. Several cores may add to it at once, running its batches.
    _Alignas(CACHE_LINE) _Atomic store_set stores;
    _Atomic feed_set feeds;
    _Atomic uint64_t stamp;
    _Atomic uint64_t since;
    _Atomic bool is_doomed;      // a reply can never be vouched for
    _Atomic bool has_overfilled; // a log, with a write that could not wait

    // Its core's, which does not change them while it waits for batches.
    bool is_listed;
    uint16_t transaction_slot; // of the keys that it has watched or queued
    uint16_t parked_slot;      // its next request waits for this one
    bool is_parked_write;
    bool transaction_writes;
    uint32_t most_arguments; // of a write that it has queued
    struct client *client;
    struct core *core;
    uint64_t delayed_since_ns; // 0 if its last request ran
    uint64_t retry_ns;
    uint64_t watched_reign; // of `transaction_slot`
    LIST_ENTRY(hold) peers;
    unsigned need_count;
    struct need needs[HOLD_MAX_NEEDS];
};

// Why a slot cannot take a request now.
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_CROWDED,  // a log must shrink first
    OBSTACLE_NO_LEASE, // or a replica is not level, or the handover is not over
    OBSTACLE_ELSEWHERE,
};

// These two hold the slot's store.
static inline enum obstacle slot_obstacle(const struct shard *shard, const struct slot_state *slot,
                                          bool writes, uint64_t now_ns)
{
    if (LIKELY(now_ns < counter_read(&slot->serve_until_ns)))
        return writes && UNLIKELY(slot->fed & shard->crowded) ? OBSTACLE_CROWDED : OBSTACLE_NONE;
    return slot->phase == PHASE_LEADING || slot->phase == PHASE_SUCCEEDING ? OBSTACLE_NO_LEASE
                                                                           : OBSTACLE_ELSEWHERE;
}

// The client's last request, which was admitted, has run on this slot.
void hold_depend(struct hold *hold, const struct shard *shard, const struct slot_state *slot);

// The rest run on the client's core.
// Gives the client no turn until the slot may take its request, or has long not done so.
void hold_park(struct hold *hold, unsigned slot, bool writes);
bool hold_is_overdue(const struct hold *hold);

void holding_open(struct core_role *role, struct client *client);
void holding_forget(struct core_role *role, struct client *client);
void holding_begin_turn(struct core_role *role, struct client *client);
void holding_end_turn(struct core_role *role, struct client *client, size_t written);
// Lets replies go, and parked clients go on. Holds no store before or after. True if any did.
bool holding_poll(struct shard *shard);
