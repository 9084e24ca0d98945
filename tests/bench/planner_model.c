#include "tests/bench/planner_model.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_STEPS 500

struct model *model_create(unsigned copies)
{
    struct model *model = calloc(1, sizeof(*model));
    CHECK(model != NULL);
    model->input = (struct planner_input){
        .nodes = model->nodes, .copies = copies, .moves_per_node = 1024, .lineage = 7};
    model->success = node_report_allocate(0, SLOT_COUNT);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        model->success->slots[slot] = (struct led_slot){(uint16_t)slot, SLOT_SETTLED};
    return model;
}

void model_destroy(struct model *model)
{
    free(model->success);
    free(model);
}

struct planner_node *model_add(struct model *model, unsigned domain, unsigned gigabytes)
{
    struct planner_node *node = &model->nodes[model->input.node_count++];
    *node = (struct planner_node){.member.incarnation = model->input.node_count,
                                  .member.endpoint.v4.sin_family = AF_INET,
                                  .capacity = (uint64_t)gigabytes << 30,
                                  .serves = true,
                                  .report = model->success};
    snprintf(node->member.name, sizeof(node->member.name), "node%u", model->input.node_count);
    snprintf(node->domain, sizeof(node->domain), "rack%u", domain);
    return node;
}

bool model_plan(struct model *model)
{
    model->success->epoch = model->map.epoch;
    return planner_plan(&model->input, &model->map, &model->next, &model->outlook, NULL);
}

void model_accept(struct model *model)
{
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        const struct slot_plan *plan = &model->next.slots[slot];
        model->copies_made += plan->learner != MEMBER_NONE && plan->epoch == model->next.epoch;
    }
    model->map = model->next;
}

void model_settle(struct model *model)
{
    for (unsigned step = 0; model_plan(model); step++) {
        CHECK(step < MAX_STEPS);
        model_accept(model);
    }
}

void model_count_slots(const struct model *model, unsigned slots[CLUSTER_MAX_MEMBERS])
{
    memset(slots, 0, CLUSTER_MAX_MEMBERS * sizeof(slots[0]));
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        uint16_t holders[PLAN_MAX_MEMBERS];
        for (unsigned i = slot_plan_holders(&model->map.slots[slot], holders); i-- > 0;)
            slots[model_node_of(&model->map, holders[i])]++;
    }
}

unsigned model_most_peers(const struct model *model)
{
    size_t count = model->map.member_count;
    bool *is_pair = calloc(count * count + 1, sizeof(bool));
    CHECK(is_pair != NULL);
    unsigned peers[CLUSTER_MAX_MEMBERS] = {0};
    unsigned most = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        uint16_t members[PLAN_MAX_MEMBERS];
        for (unsigned i = slot_plan_members(&model->map.slots[slot], members); i-- > 1;) {
            bool *pair =
                &is_pair[MIN(members[0], members[i]) * count + MAX(members[0], members[i])];
            peers[members[0]] += !*pair;
            peers[members[i]] += !*pair;
            *pair = true;
            most = MAX(most, MAX(peers[members[0]], peers[members[i]]));
        }
    }
    free(is_pair);
    return most;
}
