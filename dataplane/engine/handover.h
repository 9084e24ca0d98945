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

// Wakes another core if it sleeps. One that is just falling asleep may be missed.
void core_wake(struct core *core, unsigned other);

// Runs the batches that wait for this core's store. Holds no store before or after.
bool handover_serve(struct core *core);
// Has as many of the round's requests as it can run by their stores' cores, and waits for them.
void handover_round(struct core *core);

// Runs a request whose stores are held. False if it needs buffers: see call_execute.
bool request_execute(struct core *core, const struct request *request, struct byte_queue *out);

// Prefetches the first keys of as many of the requests as make a batch, and returns how many.
// Their stores are held.
size_t requests_prefetch(const struct core *core, struct request *const *requests, size_t count);
