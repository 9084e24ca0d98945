// One machine's dataplane: the real engine with the real role, stepped by the simulation.
#pragma once

#include "api/node_report.h"
#include "proxy/proxy.h"
#include "replica/replica.h"
#include "tests/sim/cluster/wire.h"
#include "tests/sim/cluster/world.h"

struct box {
    struct wire *wire;
    unsigned host;
    bool is_proxy;
    bool is_alone;       // in no cluster
    unsigned core_count; // 0 leaves it to chance
    struct skew skew;
    uint64_t frozen_until_ns;

    struct engine *engine; // NULL while it is down
    struct settings settings;
    struct membership *membership;
    struct replica *replica;
    struct proxy *proxy;
};

void box_start(struct box *box);
void box_crash(struct box *box, bool resets);

static inline bool box_runs(const struct box *box)
{
    return box->engine != NULL && world_now_ns() >= box->frozen_until_ns;
}

// These three are for a box that runs.
void box_step(struct box *box);
void box_take_map(struct box *box, const struct cluster_map *map);
struct node_report *box_report(struct box *box);

// The length of the box's copy of a list; 0 if it has none.
size_t box_list_length(const struct box *box, struct bytes name);
void box_evict(struct box *box, struct bytes name);

void map_copy(struct cluster_map *to, const struct cluster_map *from);
