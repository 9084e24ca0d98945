// How cores share stores, so that the node acts as one Redis.
//
// A command on one store's keys goes to that store's core in a batch. Whoever holds a store runs
// its queued batches first, so a sender need not wait for a core that is busy or asleep. Any other
// command runs on its connection's core, which takes the stores that it needs, in order.
#pragma once

#include "engine/core.h"

void stores_take(struct core *core, store_set wanted);
void stores_release(struct core *core);

// May release other stores, and run other cores' batches with core->call.
static inline void stores_hold(struct core *core, store_set wanted)
{
    if (UNLIKELY(wanted & ~core->held))
        stores_take(core, wanted);
}

// Runs the batches that wait for this core's store. Holds no store before or after.
bool handover_serve(struct core *core);
// Has as many of the round's requests as it can run by their stores' cores, and waits for them.
void handover_round(struct core *core);

// Runs a request whose stores are held. False if it needs buffers: see call_execute.
bool request_execute(struct core *core, const struct request *request, struct byte_queue *out);

struct probe_batch {
    size_t count;
    struct probe probes[PREFETCH_BATCH];
};

// Adds the request's first key. False if the batch is full.
static inline bool probe_batch_add(struct probe_batch *batch, const struct server *server,
                                   const struct request *request)
{
    const struct route *route = &request->route;
    unsigned reach = route->command->reach;
    if (UNLIKELY(reach & REACH_BY_INDEX))
        reach |= request->argv[2].data[0] == '-' ? REACH_RIGHT : REACH_LEFT;
    if (batch->count > 0 && batch->probes[batch->count - 1].hash == route->hash)
        batch->probes[batch->count - 1].reach |= reach;
    else if (batch->count < PREFETCH_BATCH)
        batch->probes[batch->count++] =
            (struct probe){server->stores[route->core], route->hash, reach};
    else
        return false;
    return true;
}
