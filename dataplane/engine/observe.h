// Shows a core's requests to insight. A request is observed once, on its client's core, after its
// reply is queued, wherever it ran and however often it was tried.
#pragma once

#include "engine/core.h"
#include "insight/largest.h"
#include "insight/tail.h"

// scripts/bench builds a node that observes no request, to measure what observing costs.
#ifdef WITHOUT_INSIGHT
#define OBSERVES_REQUESTS false
#else
#define OBSERVES_REQUESTS true
#endif

// The memory for a core that has `core_memory` in all.
size_t observe_size(size_t core_memory);
void observe_init(struct core *core, char *memory, size_t core_memory);

// Between rounds: does what the admin thread has asked for.
static inline void observe_serve(struct core *core)
{
    if (UNLIKELY(recorder_is_asked(core->recorder)))
        recorder_seal(core->recorder, core->now_ms, core->server->tenants.numbers_used);
    if (UNLIKELY(core->tail->is_open |
                 atomic_load_explicit(&core->tail->has_changed, memory_order_relaxed)))
        tail_serve(core->tail, core->now_ms);
}

// The session's `peer` has been set.
void observe_connection(struct core *core, struct session *session);

static inline void observe_datagram(struct session *session, const struct datagram *datagram)
{
    store_u64(&session->peer, load_u64(&datagram->address));
    session->peer_hash = address_hash(&session->peer);
}

// Whether a request needs more than observe_plain gives.
ALWAYS_INLINE bool observe_wants_detail(const struct core *core, size_t bytes_out)
{
    return core->tail->is_open | (bytes_out >= RECORDER_LARGE_REPLY);
}

// For plain requests of one session, which did not fail. Each has its reply's length in `result`.
// They are counted with others, by observe_catch_up.
ALWAYS_INLINE void observe_plain(struct core *core, const struct turn *turn,
                                 const struct request *requests, size_t count)
{
    struct round *round = &core->round;
    const struct session *session = &turn->client->session;
    if (OBSERVES_REQUESTS && count > 0)
        round->unobserved[round->unobserved_count++] = (struct request_run){
            requests, count, turn->datagram != NULL ? &turn->datagram->address : &session->peer,
            session->peer_hash};
}

void observe_runs(struct core *core);

// Before the input or the session of such requests changes, and before the round ends.
ALWAYS_INLINE void observe_catch_up(struct core *core)
{
    if (core->round.unobserved_count > 0)
        observe_runs(core);
}

// For a request that is done, and whose reply is what its client's output has gained since `start`.
void observe_request(struct core *core, const struct client *client, const struct request *request,
                     struct byte_mark start);
// For one that will not run again, and has no reply of its own.
void observe_dropped(struct core *core, const struct request *request);

// For a proxy, as it takes a request on. Returns a ticket for observe_forwarded.
uint64_t observe_forwarding(struct core *core, const struct request *request);
// For a proxy, as it answers. On the rare true, parse and route the request again, and pass it on
// to observe_forwarded_request.
bool observe_forwarded(struct core *core, const struct session *session, uint64_t ticket,
                       size_t bytes_out, bool is_error, uint64_t latency_ns);
void observe_forwarded_request(struct core *core, const struct request *request, size_t bytes_out,
                               bool is_error);
