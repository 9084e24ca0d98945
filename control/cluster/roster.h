// The boxes of a cluster, as etcd has them, and the planner's input that follows from that.
#pragma once

#include "control/cluster/planner.h"
#include "control/cluster/records.h"

#define ROSTER_NO_NODE UINT32_MAX

struct roster_box {
    const char *name;
    const struct box_record *record; // NULL if only the map or a wish names it
    bool is_live;                    // its daemon holds a lease
    bool is_unheard;                 // the leader has marked it: see leader.c
    enum wish wish;
    uint32_t node; // in `input`: its latest dataplane
};

// It borrows from the snapshot and from `shared`.
struct roster {
    const struct cluster_map *map; // has epoch 0 before the first
    json_t *shared;
    struct roster_box *boxes; // in order of name
    size_t box_count;
    struct planner_node *nodes;
    struct planner_input input;
    uint32_t *node_of_member;
    struct cluster_map *no_map;

    // Filled by roster_plan.
    struct cluster_map *next;
    bool has_next;
    struct planner_outlook outlook;
    bool *dead; // for each node
};

// `map` may be NULL.
void roster_open(struct roster *roster, const struct snapshot *snapshot,
                 const struct cluster_map *map, json_t *shared);
void roster_plan(struct roster *roster);
void roster_close(struct roster *roster);
// NULL if there is none.
struct roster_box *roster_find(const struct roster *roster, const char *name);

struct box_load {
    unsigned slots;
    unsigned primaries;
    bool is_member; // has a part in some slot, if only as a witness
};

// What each box has in `map`, with its earlier dataplanes. The caller frees the array.
struct box_load *roster_count_loads(const struct roster *roster, const struct cluster_map *map);
