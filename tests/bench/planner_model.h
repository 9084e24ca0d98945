// A cluster in which every step of the planner succeeds at once.
#pragma once

#include "control/cluster/planner.h"

struct model {
    struct planner_node nodes[CLUSTER_MAX_MEMBERS];
    struct planner_input input;
    struct cluster_map map;
    struct cluster_map next;
    struct planner_outlook outlook;
    struct node_report *success;
    unsigned copies_made;
};

struct model *model_create(unsigned copies);
void model_destroy(struct model *model);
// Its incarnation is its place in `nodes`, plus 1.
struct planner_node *model_add(struct model *model, unsigned domain, unsigned gigabytes);
// Plans once, into `next`.
bool model_plan(struct model *model);
// Makes `next` the map.
void model_accept(struct model *model);
void model_settle(struct model *model);

static inline unsigned model_node_of(const struct cluster_map *map, uint16_t member)
{
    return (unsigned)map->members[member].incarnation - 1;
}

// Slots that each node holds, and the most peers that any has.
void model_count_slots(const struct model *model, unsigned slots[CLUSTER_MAX_MEMBERS]);
unsigned model_most_peers(const struct model *model);
