// Shows a core's requests to insight. A request is observed once, on its client's core, when its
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
        recorder_seal(core->recorder, core->now_ms);
    if (UNLIKELY(core->tail->is_open |
                 atomic_load_explicit(&core->tail->has_changed, memory_order_relaxed)))
        tail_serve(core->tail, core->now_ms);
}

// The session's `peer` has been set.
void observe_connection(struct core *core, struct session *session);

static inline void observe_datagram(struct session *session, const struct datagram_peer *from)
{
    uint64_t words = AF_INET | (uint64_t)from->port << 16 | (uint64_t)from->address.s_addr << 32;
    store_u64(&session->peer, words);
    session->peer_hash = address_hash(&session->peer);
}

ALWAYS_INLINE struct sender sender_of(const struct core *core, const struct session *session)
{
    return (struct sender){session->peer_hash, session->tenant, &session->peer,
                           session->peer_kind == PEER_NONE ? session_labels(session)->name
                                                           : SUMMARY_PROXY_NAME,
                           core->server->tenants.all[session->tenant].spec.name};
}

ALWAYS_INLINE bool route_has_one_key(const struct route *route)
{
    if (route->stores == 0)
        return false;
    const struct key_spec *keys = &route->command->keys;
    return keys->first > 0 && keys->last == keys->first && keys->count_at == 0;
}

// Packets and values push the recorder's lines out of the cache between rounds, so they are fetched
// while the round is gathered.
ALWAYS_INLINE void observe_prefetch(const struct core *core, const struct turn *turn,
                                    const struct request *request)
{
    const struct session *session = request->session;
    if (OBSERVES_REQUESTS)
        recorder_prefetch(core->recorder, session->tenant, session->peer_hash, turn->count == 1,
                          request->route.hash);
}

// The slow halves of the functions below.
void observe_keys(struct core *core, const struct request *request, uint32_t requests,
                  size_t bytes_out, bool is_error);
void observe_in_detail(struct core *core, const struct request *request, size_t bytes_out,
                       bool is_error);

ALWAYS_INLINE void observe_counts(struct core *core, const struct request *request,
                                  uint32_t requests, size_t bytes_out, bool is_error)
{
    const struct route *route = &request->route;
    if (UNLIKELY(!route_has_one_key(route))) {
        observe_keys(core, request, requests, bytes_out, is_error);
        return;
    }
    struct sender sender = sender_of(core, request->session);
    recorder_count_request(core->recorder, &sender, requests, 1, request->length, bytes_out,
                           is_error);
    recorder_count_key(core->recorder, &sender, route->hash,
                       &request->argv[route->command->keys.first], request->length + bytes_out);
}

ALWAYS_INLINE bool observe_wants_detail(const struct core *core, size_t bytes_out)
{
    return core->tail->is_open | (bytes_out >= RECORDER_LARGE_REPLY);
}

// For a request that is done, and whose reply is what its client's output has gained since `start`.
ALWAYS_INLINE void observe_request(struct core *core, const struct client *client,
                                   const struct request *request, struct byte_mark start)
{
    if (!OBSERVES_REQUESTS)
        return;
    const struct byte_queue *out = &client->stream->out;
    size_t bytes_out = out->length - start.length;
    bool is_error = false;
    if (LIKELY(bytes_out > 0)) {
        const struct chunk *chunk = start.tail;
        bool is_in_next = chunk == NULL || chunk->end == start.end;
        if (is_in_next)
            chunk = chunk != NULL ? chunk->next : out->head;
        is_error = chunk->data[is_in_next ? 0 : start.end] == '-';
    } else if (request->argc == 0) {
        return; // an empty line
    }
    // A proxy will send a refused request again.
    if (UNLIKELY(is_error) && client->session.refusing)
        return;
    observe_counts(core, request, client->division.parts_left == 0, bytes_out, is_error);
    if (UNLIKELY(observe_wants_detail(core, bytes_out)))
        observe_in_detail(core, request, bytes_out, is_error);
}

// For a proxy, as it takes a request on. Returns a ticket for observe_forwarded.
uint64_t observe_forwarding(struct core *core, const struct request *request);
// For a proxy, as it answers. On the rare true, parse and route the request again, and pass it on
// to observe_forwarded_request.
bool observe_forwarded(struct core *core, const struct session *session, uint64_t ticket,
                       size_t bytes_out, bool is_error, uint64_t latency_ns);
void observe_forwarded_request(struct core *core, const struct request *request, size_t bytes_out,
                               bool is_error);
