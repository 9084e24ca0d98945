#include "replica/plans.h"

#include "replica/following.h"
#include "replica/leading.h"
#include "replica/log.h"

#define OPEN_AGAIN_NS (20 * NS_PER_MS)

// The followers that a plan asks for.
struct roster {
    unsigned count;
    bool lacks_feed;
    struct follower followers[SLOT_MAX_FOLLOWERS];
};

enum duty {
    DUTY_REPLICA,
    DUTY_LEARNER,
    DUTY_WITNESS,
};

static uint64_t incarnation_of(const struct shard *shard, uint16_t member)
{
    return member == MEMBER_NONE ? 0 : shard->map->members[member].incarnation;
}

static struct follower *find_follower(struct follower *followers, unsigned count, unsigned feed)
{
    for (unsigned i = 0; i < count; i++) {
        if (followers[i].feed == feed)
            return &followers[i];
    }
    return NULL;
}

static void roster_add(struct shard *shard, struct roster *roster, uint16_t member, enum duty duty)
{
    if (member == MEMBER_NONE)
        return;
    const struct feed *feed = log_open(shard, &shard->map->members[member]);
    if (feed == NULL) {
        roster->lacks_feed = true;
        shard_review_by(shard, shard->now_ns + OPEN_AGAIN_NS);
        return;
    }
    struct follower *follower = find_follower(roster->followers, roster->count, feed_index(feed));
    if (follower == NULL) {
        follower = &roster->followers[roster->count++];
        follower->feed = feed_index(feed);
    }
    follower->holds_data |= duty != DUTY_WITNESS;
    follower->is_awaited |= duty == DUTY_REPLICA;
    follower->is_witness |= duty == DUTY_WITNESS;
}

// Within a reign leases last, and so does what a replica has. A learner is claimed afresh, since a
// map that this node skipped may have told it to drop its copy.
static void carry_over(struct slot_state *slot, struct roster *roster)
{
    for (struct follower *next = roster->followers; next < roster->followers + roster->count;
         next++) {
        const struct follower *old =
            find_follower(slot->followers, slot->follower_count, next->feed);
        if (old == NULL)
            continue;
        next->lease_until_ns = old->lease_until_ns;
        // Yielding has ended any copy.
        bool is_broken_off = slot->phase == PHASE_YIELDING && old->standing == STANDING_COPYING;
        if (next->is_awaited && old->holds_data && !is_broken_off) {
            next->standing = old->standing;
            next->claim_end = old->claim_end;
            next->level_end = old->level_end;
            next->has_caught_up = old->has_caught_up;
        }
    }
}

static void ask_to_yield(struct shard *shard, struct slot_state *slot, const struct slot_plan *plan)
{
    struct roster roster = {0};
    roster_add(shard, &roster, plan->yielding, DUTY_WITNESS);
    if (roster.lacks_feed)
        return;
    leading_step_down(shard, slot);
    slot->epoch = plan->epoch;
    slot->predecessor = incarnation_of(shard, plan->yielding);
    leading_set_phase(shard, slot, PHASE_SUCCEEDING);
    leading_set_followers(shard, slot, roster.followers, roster.count);
}

// False if the node declines, or while keys that must not be served are still in the store.
static bool begin_reign(struct shard *shard, struct slot_state *slot, const struct slot_plan *plan)
{
    leading_step_down(shard, slot);
    slot->epoch = plan->epoch;
    slot->source = 0;
    bool is_reborn = slot->birth != plan->birth;
    // To lead without the keys would wipe the replicas that have them. The leader names another.
    if (!is_reborn && plan->replicas[0] != MEMBER_NONE &&
        (slot->contents != CONTENTS_WHOLE || !slot->is_held)) {
        counter_set(&slot->declined_epoch, plan->epoch);
        return false;
    }
    if ((is_reborn || slot->contents != CONTENTS_WHOLE) && !following_drop(shard, slot))
        return false;
    slot->serve_from_ns = MAX(slot->granted_until_ns, slot->earlier_grants_until_ns);
    // The old primary may have had its lease from some other node.
    if (is_reborn)
        slot->serve_from_ns = MAX(slot->serve_from_ns, shard->role.core->now_ns + LEASE_NS);
    slot->birth = plan->birth;
    slot->reign = plan->epoch;
    slot_set_held(shard, slot, true);
    return true;
}

static void lead(struct shard *shard, struct slot_state *slot, const struct slot_plan *plan)
{
    bool goes_on = slot_is_primary(slot) && slot->birth == plan->birth;
    if (!goes_on && plan->yielding != MEMBER_NONE && slot->released_epoch != plan->epoch) {
        ask_to_yield(shard, slot, plan);
        return;
    }
    struct roster roster = {0};
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++)
        roster_add(shard, &roster, plan->replicas[i], DUTY_REPLICA);
    roster_add(shard, &roster, plan->learner, DUTY_LEARNER);
    roster_add(shard, &roster, plan->witness, DUTY_WITNESS);
    if (roster.lacks_feed || (!goes_on && !begin_reign(shard, slot, plan)))
        return;
    carry_over(slot, &roster);
    slot->epoch = plan->epoch;
    if (slot->successor.epoch <= plan->epoch)
        slot->successor.channel = 0;
    leading_set_followers(shard, slot, roster.followers, roster.count);
    leading_set_phase(shard, slot, PHASE_LEADING);
    counter_set(&slot->led_epoch, plan->epoch);
}

// The plan is newer than the slot's, and has another primary.
static void stand_by(struct shard *shard, struct slot_state *slot, const struct slot_plan *plan)
{
    bool is_member = plan_has_follower(plan, shard->self);
    bool is_reborn = plan->birth > slot->epoch;
    // To stop only when the successor asks keeps the pause to a round trip.
    if (slot_is_primary(slot) && is_member && plan->yielding == shard->self && !is_reborn)
        return;
    bool is_deposed = slot->phase != PHASE_FOLLOWING;
    leading_step_down(shard, slot);

    bool has_same_primary = slot->source != 0 && !is_reborn &&
                            (slot->grantee == incarnation_of(shard, plan->primary) ||
                             slot->grantee == incarnation_of(shard, plan->yielding));
    if (has_same_primary && is_member)
        return;
    // The primary may not have this map yet, and needs its follower until it has.
    if (has_same_primary && shard->now_ns < slot->granted_until_ns) {
        shard_review_by(shard, slot->granted_until_ns);
        return;
    }
    // A member that follows nobody yet may be claimed under an earlier plan.
    bool is_unclaimed = is_member && slot->source == 0 && !is_deposed;
    slot->epoch = is_unclaimed ? MAX(slot->epoch, plan->birth) : plan->epoch;
    slot->source = 0;
    if (!is_member || is_reborn)
        following_drop(shard, slot);
}

static void review(struct shard *shard, struct slot_state *slot)
{
    if (slot->contents == CONTENTS_CONDEMNED)
        following_drop(shard, slot);
    if (shard->map == NULL)
        return;
    const struct slot_plan *plan = &shard->map->slots[slot_number(shard, slot)];
    if (plan->primary != shard->self || shard->self == MEMBER_NONE) {
        uint16_t holders[PLAN_MAX_MEMBERS];
        slot->keeps_tail = slot_plan_holders(plan, holders) > 2;
        if (plan->epoch > slot->epoch)
            stand_by(shard, slot, plan);
    } else if (plan->epoch > slot->epoch ||
               (plan->epoch == slot->epoch && slot->phase == PHASE_FOLLOWING)) {
        lead(shard, slot, plan);
    }
    if (slot->phase == PHASE_LEADING && slot->serve_from_ns != 0) {
        leading_refresh(shard, slot);
        if (slot->serve_from_ns != 0)
            shard_review_by(shard, slot->serve_from_ns);
    }
}

// The map has taken the slot from this node, which has not let go of it yet.
static bool lingers(const struct shard *shard, const struct slot_state *slot)
{
    const struct slot_plan *plan = &shard->map->slots[slot_number(shard, slot)];
    return !slot_plan_gives_keys(plan, shard->self) &&
           (!following_is_empty(slot) ||
            (plan->epoch > slot->epoch && !plan_has_follower(plan, shard->self)));
}

void plans_review(struct shard *shard)
{
    unsigned lingering = 0;
    shard->review_ns = NEVER;
    for (unsigned number = shard->first_slot; number < shard->end_slot; number++) {
        struct slot_state *slot = &shard->replica->slots[number];
        review(shard, slot);
        lingering += shard->map != NULL && lingers(shard, slot);
    }
    counter_set(&shard->role.core->shared->lingering_slots, lingering);
    // A claim can drop a slot too.
    if (lingering > 0)
        shard_review_by(shard, shard->now_ns + LEASE_NS);
}

void plans_succeed(struct shard *shard, struct slot_state *slot)
{
    if (slot->grantee == slot->predecessor)
        slot->granted_until_ns = 0;
    slot->released_epoch = slot->epoch;
    leading_step_down(shard, slot);
    review(shard, slot);
}

// The node followed another cluster before its first map. Those epochs and keys mean nothing here.
static void forget_lineage(struct shard *shard)
{
    for (unsigned number = shard->first_slot; number < shard->end_slot; number++) {
        struct slot_state *slot = &shard->replica->slots[number];
        leading_step_down(shard, slot);
        slot->source = slot->epoch = slot->birth = slot->released_epoch = 0;
        following_drop(shard, slot);
    }
}

void plans_adopt(struct shard *shard, const struct cluster_map *map)
{
    if (shard->lineage != 0 && shard->lineage != map->lineage)
        forget_lineage(shard);
    shard->lineage = map->lineage;
    shard->map_epoch = map->epoch;
    shard->map = map;
    shard->self = cluster_map_find(map, shard->replica->membership->incarnation);
    counter_set(&shard->mapped_ns, shard->now_ns);
    logs_reserve(shard, (size_t)(shard->end_slot - shard->first_slot) *
                            (sizeof(struct record_header) + sizeof(struct claim)));
    plans_review(shard);
}
