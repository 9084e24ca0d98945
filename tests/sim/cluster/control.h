// Stands in for the control daemons and etcd, around the real planner.
#pragma once

#include "control/cluster/planner.h"
#include "tests/sim/cluster/box.h"

#define NODE_COUNT 5
#define PROXY_COUNT 2
#define BOX_COUNT (NODE_COUNT + PROXY_COUNT)
#define CLIENT_HOST BOX_COUNT
#define KEPT_MAPS 8

struct daemon {
    uint64_t away_until_ns; // it is down, or cut off from etcd
    uint64_t slow_until_ns; // maps and reports take seconds
    bool serves;

    // What the leader knows.
    uint64_t incarnation; // 0 before the first
    bool has_ended;
    uint64_t heard_ns;
    uint64_t rests_until_ns;
    struct node_report *report;

    // On their way.
    struct node_report *next_report;
    uint64_t report_due_ns;
    uint64_t next_epoch; // 0 if no map is
    uint64_t map_due_ns;
};

struct control {
    struct box *boxes;
    struct daemon daemons[BOX_COUNT];
    unsigned copies;
    unsigned moves_per_node;
    uint64_t away_until_ns; // there is no leader
    uint64_t next_plan_ns;
    uint64_t planned_ns;
    bool has_news;
    bool is_idle; // the last plan changed nothing
    struct planner_outlook outlook;
    uint64_t epoch;
    struct cluster_map maps[KEPT_MAPS]; // by epoch
};

static inline struct cluster_map *control_map(struct control *control)
{
    return &control->maps[control->epoch % KEPT_MAPS];
}

void control_step(struct control *control);
// Every slot has all its copies on nodes that run, and serves.
bool control_is_whole(struct control *control);
// The same, nothing is left to move, and every box has the map.
bool control_is_settled(struct control *control);
void control_stop(struct control *control);
