// The planner: a pure function from what is known of the nodes, and a map, to the next map.
//
// Each call takes every slot at most one step: a failover, or one of a move's
//     add a learner -> make it a replica -> hand the primary over -> drop the old copy.
// The leader calls it again whenever its input changes.
#pragma once

#include "api/node_report.h"

// How long peers must have missed a node before it is called dead.
#define SILENCE_WITHOUT_DAEMON_MS 1000 // most of them, and its daemon's lease has ended
#define SILENCE_WITH_DAEMON_MS 3000    // most of them
#define SILENCE_OF_ONE_LINK_MS 8000    // any of them
// How long a slot that should have several copies waits for its last one, before it starts empty.
#define SILENCE_OF_LAST_COPY_MS 30000

enum node_presence {
    NODE_PRESENT,    // its daemon holds a lease, so maps reach it
    NODE_UNATTENDED, // its daemon's lease has ended; the dataplane may well run
    NODE_ENDED,      // the process is known to have ended
};

struct planner_node {
    struct cluster_member member;
    char domain[CLUSTER_MAX_NAME + 1];
    uint64_t capacity;
    bool serves;  // the operator wants slots on it; if not, it is drained
    bool resting; // was called dead lately though it is present, so it gets no new slot
    enum node_presence presence;
    const struct node_report *report; // its latest; NULL if it has none, or is not present
};

struct planner_input {
    // In any order, which the result does not depend on. A member of the map that is not here
    // counts as unattended.
    const struct planner_node *nodes;
    unsigned node_count;
    unsigned copies;
    unsigned moves_per_node; // slots that one node may be sending, or receiving, at once
    bool paused;             // start no move that only improves the balance
    uint64_t lineage;        // for a first map
};

// The state of the map that was passed in, in slots unless said otherwise.
struct planner_outlook {
    unsigned unavailable; // the primary, or one that it needs a lease from, is dead
    unsigned unconfirmed; // the primary has not reported that it serves under this plan
    unsigned degraded;    // has fewer live copies than it should
    unsigned exposed;     // has copies in one domain that could be in several
    unsigned moving;
    unsigned copies_left; // an estimate of the copies still to make, those under way included
    unsigned emptied;     // the next map starts them empty, and their data is lost
};

// Fills `next` and returns true, or returns false if `map` should stay. A map with epoch 0 is
// followed by a first one, once a present node serves. `outlook` may be NULL. So may `dead`, which
// gets the verdict on each node of the input.
bool planner_plan(const struct planner_input *input, const struct cluster_map *map,
                  struct cluster_map *next, struct planner_outlook *outlook, bool *dead);

// Fills `last` with the map that planning ends at if every step succeeds. Returns how many copies
// of slots are made on the way.
unsigned planner_forecast(const struct planner_input *input, const struct cluster_map *map,
                          struct cluster_map *last);
