// What becomes of a slot whose members have died.
//
// A node that is called dead may be alive, cut off, and serving under any earlier plan. So a slot
// only ever goes to a member whose lease all of those plans need: a replica, or a witness that the
// primary is known to use. It can go anywhere once such a member has ended.
#include "control/cluster/draft.h"

static bool has_ended(const struct draft *draft, uint16_t seat)
{
    return seat != MEMBER_NONE && draft->seats[seat].node->presence == NODE_ENDED;
}

static void start_anywhere(struct draft *draft, struct slot_plan *plan)
{
    // This is no move, and it cannot wait for a later pass.
    for (unsigned i = 0; i < draft->copies; i++) {
        draft->pass++;
        uint16_t seat = draft_place_copy(draft, plan, FOR_REPAIR);
        if (seat == MEMBER_NONE)
            return;
        if (i == 0)
            plan->primary = seat;
        else
            plan_add_replica(plan, seat);
    }
}

// Every holder is dead.
static bool start_empty(struct draft *draft, unsigned slot)
{
    const struct slot_plan *old = &draft->slots[slot];
    uint16_t holders[PLAN_MAX_MEMBERS];
    bool is_fenced = old->witness_known && has_ended(draft, old->witness);
    for (unsigned i = slot_plan_holders(old, holders); i-- > 0;) {
        bool ended = has_ended(draft, holders[i]);
        if (!ended && draft->input->copies > 1 &&
            draft->seats[holders[i]].silent_ms < SILENCE_OF_LAST_COPY_MS)
            return false;
        is_fenced |= ended;
    }
    struct slot_plan plan = SLOT_PLAN_EMPTY;
    plan.birth = draft->epoch;
    if (is_fenced)
        start_anywhere(draft, &plan);
    else if (old->witness_known && old->witness != MEMBER_NONE &&
             seat_listens(&draft->seats[old->witness]))
        plan.primary = old->witness;
    if (plan.primary == MEMBER_NONE)
        return false;
    draft_set(draft, slot, plan);
    return true;
}

// The replica that should succeed the primary, of those that can be told.
static uint16_t choose_successor(const struct draft *draft, const struct slot_plan *plan)
{
    uint16_t best = MEMBER_NONE;
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++) {
        uint16_t seat = plan->replicas[i];
        if (seat != MEMBER_NONE && seat_listens(&draft->seats[seat]) &&
            (best == MEMBER_NONE || seat_lead_surplus(draft, &draft->seats[seat]) <
                                        seat_lead_surplus(draft, &draft->seats[best])))
            best = seat;
    }
    return best;
}

bool draft_fail_over(struct draft *draft, unsigned slot)
{
    struct slot_plan plan = draft->slots[slot];
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(&plan, holders);
    unsigned alive = 0;
    for (unsigned i = 0; i < count; i++)
        alive += !draft->seats[holders[i]].dead;
    if (alive == 0)
        return start_empty(draft, slot);
    bool lost_learner = plan.learner != MEMBER_NONE && !draft->seats[plan.learner].counted;
    uint16_t successor = choose_successor(draft, &plan);
    bool is_declined = successor != MEMBER_NONE && draft_is_declined(draft, slot);
    if (alive == count && !lost_learner && !is_declined)
        return false;

    if (draft->seats[plan.primary].dead || is_declined) {
        if (successor == MEMBER_NONE)
            return false;
        plan_promote(&plan, successor);
        plan.yielding = MEMBER_NONE;
    } else if (!seat_listens(&draft->seats[plan.primary])) {
        return false;
    }
    for (unsigned i = 0; i < count; i++) {
        if (draft->seats[holders[i]].dead || (i == 0 && is_declined))
            plan_drop_replica(&plan, holders[i]);
    }
    if (lost_learner || plan.primary != holders[0])
        plan.learner = MEMBER_NONE;
    plan.leaving = MEMBER_NONE;
    draft_set(draft, slot, plan);
    return false;
}

void draft_keep_witness(struct draft *draft, unsigned slot)
{
    struct slot_plan plan = draft->slots[slot];
    if (plan.replicas[0] != MEMBER_NONE || !seat_listens(&draft->seats[plan.primary]))
        return;
    if (plan.witness != MEMBER_NONE && draft->seats[plan.witness].counted) {
        if (!plan.witness_known && draft_progress(draft, slot) >= SLOT_COPYING)
            draft->slots[slot].witness_known = true;
        return;
    }
    plan.witness = MEMBER_NONE;
    plan.witness = draft_place_witness(draft, &plan);
    plan.witness_known = plan.witness != MEMBER_NONE && draft->map->epoch == 0;
    draft_set(draft, slot, plan);
}
