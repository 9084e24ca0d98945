// What a box does in a cluster, as one core's engine sees it. A lone node has no role.
#pragma once

#include "api/cluster_map.h"

struct byte_queue;
struct client;
struct core;
struct core_role;
struct request;

// How a request's turn went.
enum step {
    STEP_DONE,
    STEP_LATER,  // in another round
    STEP_BUFFERS // once there are some
};

// All run on the role's core. `poll`, `remap` and `stop` are required, and hold no store before or
// after.
struct core_role_ops {
    // In each turn of the loop, after the rounds and before the flush. True if it found work.
    bool (*poll)(struct core_role *role);
    // Between rounds. `old` has epoch 0 the first time, and is readable only during the call.
    void (*remap)(struct core_role *role, const struct cluster_map *old,
                  const struct cluster_map *map);
    // The loop has ended, and the clients are gone.
    void (*stop)(struct core_role *role);

    // Takes the place of running each request, for a box that holds no keys. Requests are then
    // neither divided nor handed to other cores. See round_run_request.
    enum step (*run)(struct core_role *role, struct client *client, unsigned index);
    // Sees a request that the command table lacks. True if it has answered it.
    bool (*run_unknown)(struct core_role *role, struct client *client,
                        const struct request *request);
    // The client is going, and its stream has gone already.
    void (*forget)(struct core_role *role, struct client *client);

    // A box that holds keys has all of the rest.
    // Sees requests whose keys are being prefetched.
    void (*prefetch)(struct core_role *role, struct request *const *requests, size_t count);
    // Takes the place of call_execute for core->call, on whichever core runs the request.
    bool (*execute)(struct core_role *role, const struct request *request, struct byte_queue *out);
    void (*open)(struct core_role *role, struct client *client);
    // Around a connection's turn. The role sends the `written` bytes of replies, when it sees fit.
    void (*begin_turn)(struct core_role *role, struct client *client);
    void (*end_turn)(struct core_role *role, struct client *client, size_t written);
};

struct core_role {
    const struct core_role_ops *ops;
    struct core *core; // set by engine_set_role
    uint64_t wake_ns;  // the core sleeps until then at most; the role keeps it up to date
};
