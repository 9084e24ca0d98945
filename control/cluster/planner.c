#include "control/cluster/planner.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "control/cluster/draft.h"

#define MAX_FORECAST_STEPS 200

static void survey(const struct draft *draft, unsigned slot, struct planner_outlook *outlook)
{
    const struct slot_plan *plan = &draft->slots[slot];
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_holders(plan, holders);
    unsigned alive = 0;
    for (unsigned i = 0; i < count; i++)
        alive += !draft->seats[holders[i]].dead;
    outlook->unavailable +=
        alive < count || (plan->witness != MEMBER_NONE && draft->seats[plan->witness].dead);
    outlook->unconfirmed += draft_progress(draft, slot) < SLOT_COPYING;
    outlook->degraded += alive < draft->input->copies;
    outlook->exposed += draft_count_domains(draft, holders, count) <
                        MIN(MIN(count, draft->input->copies), draft->domain_count);
    outlook->moving += plan->learner != MEMBER_NONE || plan->yielding != MEMBER_NONE ||
                       count > draft->input->copies;
}

static void list_hungry(struct draft *draft)
{
    draft->hungry_count = 0;
    draft->least_giver = INT_MAX;
    for (unsigned i = 0; i < draft->open_count; i++) {
        // Neighbours in the list of open seats share a domain, and a prime stride mixes them.
        uint16_t seat = draft->open[i * UINT64_C(65537) % draft->open_count];
        if (seat_surplus(&draft->seats[seat]) >= 0)
            continue;
        draft->hungry[draft->hungry_count++] = seat;
        draft->least_giver = MIN(draft->least_giver, seat_least_giver(draft, &draft->seats[seat]));
    }
}

static unsigned count_copies_left(const struct draft *draft)
{
    unsigned under_way = 0;
    bool is_moving = false;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        under_way += draft->slots[slot].learner != MEMBER_NONE;
        is_moving |= draft->slots[slot].epoch == draft->epoch;
    }
    // With nothing to start, the balance is as good as the domains allow.
    unsigned lacking = 0;
    for (unsigned i = 0; i < draft->open_count && (is_moving || under_way > 0); i++)
        lacking += (unsigned)MAX(0, -seat_surplus(&draft->seats[draft->open[i]]));
    return under_way + lacking;
}

static void revise(struct draft *draft, struct planner_outlook *outlook)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        survey(draft, slot, outlook);
    list_hungry(draft);
    for (unsigned i = 0; i < SLOT_COUNT; i++) {
        outlook->emptied += draft_fail_over(draft, slot_in_turn(i));
        draft_advance(draft, slot_in_turn(i));
    }
    list_hungry(draft);
    draft_start_moves(draft);
    outlook->copies_left = count_copies_left(draft);
}

bool planner_plan(const struct planner_input *input, const struct cluster_map *map,
                  struct cluster_map *next, struct planner_outlook *outlook, bool *dead)
{
    struct draft draft;
    struct planner_outlook found = {0};
    draft_open(&draft, input, map, next);
    draft_judge(&draft);
    draft_set_quotas(&draft);
    if (map->epoch != 0) {
        revise(&draft, &found);
    } else {
        found.unavailable = SLOT_COUNT;
        if (draft.open_count > 0)
            draft_fill(&draft);
    }
    for (unsigned i = 0; i < SLOT_COUNT && draft.slots[0].primary != MEMBER_NONE; i++)
        draft_keep_witness(&draft, slot_in_turn(i));

    for (unsigned i = 0; dead != NULL && i < input->node_count; i++)
        dead[i] = draft_find(&draft, input->nodes[i].member.incarnation)->dead;
    if (outlook != NULL)
        *outlook = found;
    return draft_close(&draft, next);
}

// Makes the nodes that were found dead stay so, as their peers' reports will be replaced.
static void settle_verdicts(struct planner_input *input, struct planner_node *nodes,
                            const struct cluster_map *map, struct cluster_map *scratch)
{
    bool *dead = calloc(input->node_count + 1, sizeof(*dead));
    CHECK(dead != NULL);
    planner_plan(input, map, scratch, NULL, dead);
    for (unsigned i = 0; i < input->node_count; i++) {
        if (dead[i])
            nodes[i].presence = NODE_ENDED;
    }
    free(dead);
}

unsigned planner_forecast(const struct planner_input *input, const struct cluster_map *map,
                          struct cluster_map *last)
{
    struct cluster_map *next = malloc(sizeof(*next));
    struct planner_node *nodes = calloc(input->node_count + 1, sizeof(*nodes));
    CHECK(next != NULL && nodes != NULL);
    memcpy(nodes, input->nodes, input->node_count * sizeof(*nodes));
    struct planner_input hopeful = *input;
    hopeful.nodes = nodes;
    hopeful.moves_per_node = SLOT_COUNT;
    settle_verdicts(&hopeful, nodes, map, next);

    // One report does for all: it is only asked about the slots that its node leads.
    struct node_report *success = node_report_allocate(0, SLOT_COUNT);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        success->slots[slot] = (struct led_slot){(uint16_t)slot, SLOT_SETTLED};
    for (unsigned i = 0; i < input->node_count; i++)
        nodes[i].report = success;

    unsigned copies = 0;
    *last = *map;
    for (unsigned step = 0; step < MAX_FORECAST_STEPS; step++) {
        success->epoch = last->epoch;
        if (!planner_plan(&hopeful, last, next, NULL, NULL))
            break;
        for (unsigned slot = 0; slot < SLOT_COUNT && last->epoch != 0; slot++)
            copies +=
                last->slots[slot].learner != MEMBER_NONE && next->slots[slot].epoch == next->epoch;
        *last = *next;
    }
    free(success);
    free(nodes);
    free(next);
    return copies;
}
