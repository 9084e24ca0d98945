// Who holds each slot. The leader plans maps, control daemons hand them to their dataplanes, and
// nodes answer with reports. A dataplane may get a map late, or skip some.
#pragma once

#include "api/address.h"
#include "api/slot.h"

#define CLUSTER_MAX_MEMBERS 16384
#define CLUSTER_MAX_COPIES 3
#define CLUSTER_MAX_NAME 63
#define CLUSTER_MAX_SHARED ((size_t)1 << 20) // bytes of tenants and wishes
// The most members that one member shares slots with, in any role.
#define CLUSTER_MAX_PEERS 64
#define MEMBER_NONE UINT16_MAX

// One run of a node's dataplane. A node that restarts is a new member, which holds nothing.
struct cluster_member {
    uint64_t incarnation; // random, and never 0
    union endpoint endpoint;
    char name[CLUSTER_MAX_NAME + 1];
};

// Members are indexes into the same map, or MEMBER_NONE. They differ from one map to the next.
struct slot_plan {
    uint64_t epoch; // of the map that last changed this slot
    uint64_t birth; // of the map in which the slot last started empty; older data is dropped
    uint16_t primary;
    // They have every acknowledged write, and the primary serves only with a lease from each.
    // A move takes one copy more than usual, until the old one is dropped.
    uint16_t replicas[CLUSTER_MAX_COPIES];
    // Set only if there is no replica. It holds no data but grants the lease, so that the slot
    // can start empty there while a cut-off primary still runs. It may be the learner too.
    uint16_t witness;
    uint16_t learner; // is being sent a copy
    // A planned handover: the old primary, now among `replicas`. It finishes its writes and then
    // releases the slot. Without this, a new primary waits for the lease that it granted to end.
    uint16_t yielding;

    // The planner's notes. Dataplanes ignore them, and they change without `epoch`.
    uint16_t leaving;   // gives up its copy when the move ends
    bool witness_known; // the primary has been seen to serve under this witness
};

struct cluster_map {
    uint64_t epoch;   // 0 before the first map
    uint64_t lineage; // random, and the same in all maps that descend from one first map
    uint32_t member_count;
    struct slot_plan slots[SLOT_COUNT];
    struct cluster_member members[CLUSTER_MAX_MEMBERS];
};

// How far a primary has got with a slot's plan.
enum slot_progress {
    SLOT_NOT_PRIMARY,
    SLOT_WAITING, // for a lease, a release, or a replica
    SLOT_COPYING, // serves, while a copy is under way
    SLOT_SETTLED, // serves, and a learner has all and is waited for like a replica
};

// What a node tells the leader. All of it refers to the map of `epoch`.
struct cluster_report {
    uint64_t incarnation;
    uint64_t epoch;
    uint8_t progress[SLOT_COUNT];            // enum slot_progress
    bool declines[SLOT_COUNT];               // to be primary, since its copy is not whole
    uint32_t silent_ms[CLUSTER_MAX_MEMBERS]; // since a member that it shares a slot with was heard
};

#define PLAN_MAX_MEMBERS (CLUSTER_MAX_COPIES + 3)
#define SLOT_PLAN_EMPTY                                                      \
    ((struct slot_plan){.primary = MEMBER_NONE,                              \
                        .replicas = {MEMBER_NONE, MEMBER_NONE, MEMBER_NONE}, \
                        .witness = MEMBER_NONE,                              \
                        .learner = MEMBER_NONE,                              \
                        .yielding = MEMBER_NONE,                             \
                        .leaving = MEMBER_NONE})

// The primary, then the replicas.
static inline unsigned slot_plan_holders(const struct slot_plan *plan,
                                         uint16_t members[PLAN_MAX_MEMBERS])
{
    unsigned count = 0;
    if (plan->primary != MEMBER_NONE)
        members[count++] = plan->primary;
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++) {
        if (plan->replicas[i] != MEMBER_NONE)
            members[count++] = plan->replicas[i];
    }
    return count;
}

// The holders, then the learner and the witness. Each member comes once.
static inline unsigned slot_plan_members(const struct slot_plan *plan,
                                         uint16_t members[PLAN_MAX_MEMBERS])
{
    unsigned count = slot_plan_holders(plan, members);
    if (plan->learner != MEMBER_NONE)
        members[count++] = plan->learner;
    if (plan->witness != MEMBER_NONE && plan->witness != plan->learner)
        members[count++] = plan->witness;
    return count;
}

// Whether the member is a holder or the learner.
static inline bool slot_plan_gives_keys(const struct slot_plan *plan, uint16_t member)
{
    bool gives = plan->primary == member || plan->learner == member;
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++)
        gives |= plan->replicas[i] == member;
    return gives && member != MEMBER_NONE;
}
