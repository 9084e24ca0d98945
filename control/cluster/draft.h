// The planner's working state: the next map in the making, and tallies for each node.
// Private to the planner.
#pragma once

#include "control/cluster/planner.h"

// Up to this many peers spread a node's failover and repair. Beyond it, they are only a cost.
#define WELCOME_PEERS 8
// So many nodes can be balanced to the slot with few moves to spare.
#define MOST_EXACT_NODES 112

struct peer_tally {
    uint16_t seat;
    uint16_t slots;
    uint16_t lasting_slots; // that neither is leaving
};

// A node of the input, or a member of the map, or both.
struct seat {
    const struct planner_node *node;
    unsigned domain;
    uint64_t since; // the oldest epoch among its slots; 0 if it has none
    bool has_data;  // in the map that was passed in
    bool dead;
    uint32_t silent_ms;
    bool counted; // has a share of the slots
    bool open;    // may be given slots now

    // As they will be once the moves under way have ended.
    int quota;
    int load;
    int leads;

    unsigned sending;
    unsigned receiving;
    unsigned opened_in; // the pass in which it last took a peer beyond the welcome ones
    unsigned peer_count;
    unsigned lasting_peer_count;
    struct peer_tally *peers;
};

struct draft {
    const struct planner_input *input;
    const struct cluster_map *map;
    uint64_t epoch;
    struct slot_plan *slots; // their members are seats

    // In order of name.
    struct seat *seats;
    unsigned seat_count;
    uint16_t *by_incarnation;
    struct planner_node *strangers; // stand for members that the input lacks
    struct peer_tally *peer_space;

    unsigned copies;       // as asked for, or fewer if there are too few nodes
    unsigned domain_count; // among counted seats
    uint16_t *open;
    unsigned open_count;
    uint16_t *hungry; // open, and under quota when last looked at
    unsigned hungry_count;
    int least_giver; // the least seat_least_giver among those
    unsigned cursor; // makes searches start at changing places
    unsigned pass;   // 0 allows no peer beyond the welcome ones
};

// A core owns a range of slots, so any run or stride of `index` must spread over the whole range.
// The factor is the odd number nearest to SLOT_COUNT over the golden ratio.
static inline unsigned slot_in_turn(unsigned index)
{
    return index * 10125 % SLOT_COUNT;
}

static inline int seat_surplus(const struct seat *seat)
{
    return seat->load - seat->quota;
}

// How far it may stay from its quota. In a large cluster a node can take only from those near its
// peers, and to even that out to the last slot would take half as many moves again.
static inline int seat_slack(const struct draft *draft, const struct seat *seat)
{
    return draft->open_count > MOST_EXACT_NODES ? (seat->quota + 20) / 40 : 0;
}

// The surplus that another must have to give it a copy for balance. Each move must bring the two
// nearer, or moves would never end.
static inline int seat_least_giver(const struct draft *draft, const struct seat *seat)
{
    return seat_surplus(seat) + 2 + seat_slack(draft, seat);
}

// Whether it can be given a plan, and act on it.
static inline bool seat_listens(const struct seat *seat)
{
    return !seat->dead && seat->node->presence == NODE_PRESENT;
}

// In units of 1 / copies of a slot.
static inline int seat_lead_surplus(const struct draft *draft, const struct seat *seat)
{
    return seat->leads * (int)draft->copies - seat->quota;
}

// draft.c
void draft_open(struct draft *draft, const struct planner_input *input,
                const struct cluster_map *map, struct cluster_map *next);
// Completes `next`, and returns whether it differs from the map that was passed in.
bool draft_close(struct draft *draft, struct cluster_map *next);
// NULL if there is none.
struct seat *draft_find(const struct draft *draft, uint64_t incarnation);
// Replaces a slot's plan, and keeps the tallies and the slot's epoch right.
void draft_set(struct draft *draft, unsigned slot, struct slot_plan plan);
// All zero if they share no slot.
struct peer_tally seat_tally_with(const struct seat *seat, unsigned other);
// What the primary says of the slot's present plan.
enum slot_progress draft_progress(const struct draft *draft, unsigned slot);
bool draft_is_declined(const struct draft *draft, unsigned slot);
// The holders and the learner, without the one that is leaving.
unsigned plan_stayers(const struct slot_plan *plan, uint16_t stayers[PLAN_MAX_MEMBERS]);
unsigned draft_count_domains(const struct draft *draft, const uint16_t *seats, unsigned count);
void plan_add_replica(struct slot_plan *plan, uint16_t seat);
void plan_drop_replica(struct slot_plan *plan, uint16_t seat);
// Swaps the primary with one of the replicas.
void plan_promote(struct slot_plan *plan, uint16_t replica);

// verdict.c: sets `dead` and `silent_ms`.
void draft_judge(struct draft *draft);
// quota.c: sets `counted`, `open` and `quota`, and the draft's lists.
void draft_set_quotas(struct draft *draft);
// first_map.c
void draft_fill(struct draft *draft);

// placement.c. Each returns MEMBER_NONE if no seat fits now.
enum urgency {
    FOR_BALANCE, // only a seat that is under its quota
    FOR_SAFETY,  // any seat in a domain that the slot lacks
    FOR_REPAIR,  // any seat
};
// A seat for one more copy, beside the plan's stayers.
uint16_t draft_place_copy(struct draft *draft, const struct slot_plan *plan, enum urgency urgency);
uint16_t draft_place_witness(struct draft *draft, const struct slot_plan *plan);
// Whether it can join the plan's members within CLUSTER_MAX_PEERS.
bool draft_has_room(const struct draft *draft, const struct slot_plan *plan, uint16_t seat);

// failover.c. Returns whether the slot starts empty.
bool draft_fail_over(struct draft *draft, unsigned slot);
void draft_keep_witness(struct draft *draft, unsigned slot);

// moves.c
void draft_advance(struct draft *draft, unsigned slot);
void draft_start_moves(struct draft *draft);
// Gives the slot to the replica that most lacks primaries, if that improves the balance.
bool draft_level_primary(struct draft *draft, unsigned slot);
