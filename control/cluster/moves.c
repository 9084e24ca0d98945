// Starting moves, most urgent first, and taking each on by a step.
#include <limits.h>
#include <sys/param.h>

#include "control/cluster/draft.h"

#define MAX_PASSES 16

// The replica that most lacks primaries.
static uint16_t choose_heir(const struct draft *draft, const struct slot_plan *plan)
{
    uint16_t best = MEMBER_NONE;
    int best_cost = INT_MAX;
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES && plan->replicas[i] != MEMBER_NONE; i++) {
        const struct seat *seat = &draft->seats[plan->replicas[i]];
        int cost = seat_lead_surplus(draft, seat) + (seat->counted ? 0 : 8 * SLOT_COUNT);
        if (seat_listens(seat) && cost < best_cost) {
            best = plan->replicas[i];
            best_cost = cost;
        }
    }
    return best;
}

// The holder that is best done without: one that is drained, or that shares its domain, or else
// the fullest.
static uint16_t choose_leaver(const struct draft *draft, const struct slot_plan *plan)
{
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(plan, holders);
    uint16_t best = MEMBER_NONE;
    long best_gain = LONG_MIN;
    for (unsigned i = 0; i < count; i++) {
        const struct seat *seat = &draft->seats[holders[i]];
        bool shares_domain = false;
        for (unsigned k = 0; k < count; k++)
            shares_domain |= k != i && draft->seats[holders[k]].domain == seat->domain;
        long gain = (2L * !seat->counted + shares_domain) * 4 * SLOT_COUNT + seat_surplus(seat);
        if (gain >= best_gain) {
            best = holders[i];
            best_gain = gain;
        }
    }
    return best;
}

void draft_advance(struct draft *draft, unsigned slot)
{
    struct slot_plan plan = draft->slots[slot];
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(&plan, holders);
    bool has_spare = count > draft->input->copies;
    if (plan.learner == MEMBER_NONE && plan.yielding == MEMBER_NONE &&
        plan.leaving == MEMBER_NONE && !has_spare)
        return;
    enum slot_progress progress = draft_progress(draft, slot);
    if (progress < SLOT_SETTLED)
        return;

    plan.yielding = MEMBER_NONE;
    bool has_grown = plan.learner != MEMBER_NONE;
    if (has_grown) {
        plan_add_replica(&plan, plan.learner);
        plan.learner = MEMBER_NONE;
        has_spare = count + 1 > draft->input->copies;
    }
    if (!has_spare)
        plan.leaving = MEMBER_NONE;
    else if (plan.leaving == MEMBER_NONE)
        plan.leaving = choose_leaver(draft, &plan);

    if (plan.leaving == plan.primary) {
        uint16_t heir = has_grown ? MEMBER_NONE : choose_heir(draft, &plan);
        if (heir != MEMBER_NONE) {
            plan.yielding = plan.primary;
            plan_promote(&plan, heir);
        }
    } else if (plan.leaving != MEMBER_NONE) {
        plan_drop_replica(&plan, plan.leaving);
    }
    draft_set(draft, slot, plan);
}

static bool is_at_rest(const struct draft *draft, const struct slot_plan *plan)
{
    return plan->learner == MEMBER_NONE && plan->yielding == MEMBER_NONE &&
           plan->leaving == MEMBER_NONE && seat_listens(&draft->seats[plan->primary]);
}

// Whether a move that is not a repair may start.
static bool can_move(const struct draft *draft, unsigned slot)
{
    const struct slot_plan *plan = &draft->slots[slot];
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(plan, holders);
    return is_at_rest(draft, plan) && count >= draft->copies && count <= draft->input->copies &&
           draft->seats[plan->primary].sending < draft->input->moves_per_node &&
           draft_progress(draft, slot) == SLOT_SETTLED;
}

static bool start_copy(struct draft *draft, unsigned slot, uint16_t leaver, enum urgency urgency)
{
    struct slot_plan plan = draft->slots[slot];
    plan.leaving = leaver;
    plan.learner = draft_place_copy(draft, &plan, urgency);
    if (plan.learner == MEMBER_NONE)
        return false;
    draft_set(draft, slot, plan);
    return true;
}

static bool start_repair(struct draft *draft, unsigned slot)
{
    const struct slot_plan *plan = &draft->slots[slot];
    uint16_t holders[PLAN_MAX_MEMBERS];
    return slot_plan_holders(plan, holders) < draft->copies && is_at_rest(draft, plan) &&
           draft->seats[plan->primary].sending < 2 * draft->input->moves_per_node &&
           start_copy(draft, slot, MEMBER_NONE, FOR_REPAIR);
}

// Takes a copy off a node that is drained, or out of a domain that has two.
static bool start_evacuation(struct draft *draft, unsigned slot)
{
    const struct slot_plan *plan = &draft->slots[slot];
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(plan, holders);
    uint16_t leaver = choose_leaver(draft, plan);
    bool is_exposed = draft_count_domains(draft, holders, count) < MIN(count, draft->domain_count);
    return (is_exposed || !draft->seats[leaver].counted) && can_move(draft, slot) &&
           start_copy(draft, slot, leaver, FOR_SAFETY);
}

static bool give_away(struct draft *draft, unsigned slot, bool is_relay)
{
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(&draft->slots[slot], holders);
    // The fullest first.
    while (count > 0 && draft->hungry_count > 0) {
        unsigned top = 0;
        for (unsigned i = 1; i < count; i++) {
            if (seat_surplus(&draft->seats[holders[i]]) >=
                seat_surplus(&draft->seats[holders[top]]))
                top = i;
        }
        const struct seat *giver = &draft->seats[holders[top]];
        int least_surplus = MAX(draft->least_giver, is_relay ? -seat_slack(draft, giver) : 1);
        if (seat_surplus(giver) < least_surplus || !can_move(draft, slot))
            return false;
        if (start_copy(draft, slot, holders[top], FOR_BALANCE))
            return true;
        holders[top] = holders[--count];
    }
    return false;
}

static bool start_balancing(struct draft *draft, unsigned slot)
{
    return give_away(draft, slot, false);
}

// When domains or the limit on peers keep the full from giving to the empty, a node that is at its
// quota gives instead, and is made up to it later if that is beyond its slack.
static bool start_relay(struct draft *draft, unsigned slot)
{
    return give_away(draft, slot, true);
}

static bool is_copying(const struct draft *draft)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (draft->slots[slot].learner != MEMBER_NONE || draft->slots[slot].leaving != MEMBER_NONE)
            return true;
    }
    return false;
}

// Whether every slot could move now, so that one which did not has nowhere to go.
static bool is_all_at_rest(const struct draft *draft)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        if (!can_move(draft, slot))
            return false;
    }
    return true;
}

// The first pass uses the pairs of nodes that exist. Each later one lets a node take one more peer.
static void start_all(struct draft *draft, bool (*start)(struct draft *draft, unsigned slot))
{
    for (unsigned i = 0; i < draft->seat_count; i++)
        draft->seats[i].opened_in = 0;
    bool started = true;
    for (draft->pass = 0; draft->pass < MAX_PASSES && (started || draft->pass == 1);
         draft->pass++) {
        started = false;
        for (unsigned i = 0; i < SLOT_COUNT; i++)
            started |= start(draft, slot_in_turn(i));
    }
}

bool draft_level_primary(struct draft *draft, unsigned slot)
{
    struct slot_plan plan = draft->slots[slot];
    uint16_t heir = choose_heir(draft, &plan);
    if (heir == MEMBER_NONE)
        return false;
    const struct seat *from = &draft->seats[plan.primary];
    const struct seat *to = &draft->seats[heir];
    if (seat_lead_surplus(draft, from) - seat_lead_surplus(draft, to) <= (int)draft->copies ||
        !to->open)
        return false;
    if (draft->map->epoch != 0) {
        if (!can_move(draft, slot) || to->receiving >= draft->input->moves_per_node)
            return false;
        plan.yielding = plan.primary;
    }
    plan_promote(&plan, heir);
    draft_set(draft, slot, plan);
    return true;
}

void draft_start_moves(struct draft *draft)
{
    start_all(draft, start_repair);
    start_all(draft, start_evacuation);
    if (draft->input->paused)
        return;
    start_all(draft, start_balancing);
    if (draft->hungry_count > 0 && is_all_at_rest(draft))
        start_all(draft, start_relay);
    // Moving copies changes who leads, so primaries are levelled once that is over.
    if (is_copying(draft))
        return;
    for (unsigned i = 0; i < SLOT_COUNT; i++)
        draft_level_primary(draft, slot_in_turn(i));
}
