// Keeps a client with much to do from delaying those that wait for each reply.
//
// While such light clients are about, a core has a stride: a client that is behind then gets a
// short turn, a short slice and a few frames between two looks at the port. The stride grows with
// the others' work, so nobody starves, and a core that has only heavy clients has none.
#pragma once

#include "base/clock.h"
#include "commands/long_reply.h"
#include "engine/core.h"

#define LIGHT_TURN_REQUESTS 4
#define LIGHT_TURN_BYTES ((size_t)32 << 10)
#define LIGHT_STREAK 3 // a pipeline may have a few light turns by chance
#define LIGHT_MEMORY_NS (10 * NS_PER_MS)
#define BEHIND_INPUT_BYTES ((size_t)16 << 10)

// For each step of the stride.
#define STRIDE_OTHER_REQUESTS 8
#define STRIDE_REQUESTS 32
#define STRIDE_SLICE_BYTES ((size_t)4 << 10)
#define STRIDE_REPLY_BYTES ((size_t)16 << 10)
#define STRIDE_MAX (LONG_REPLY_BYTES / STRIDE_SLICE_BYTES)

// After each look at the port.
static inline void fairness_set_stride(struct core *core)
{
    struct fairness *fairness = &core->fairness;
    unsigned stride = core->now_ns < fairness->light_until_ns
                          ? MIN(1 + fairness->other_requests / STRIDE_OTHER_REQUESTS, STRIDE_MAX)
                          : 0;
    fairness->other_requests = 0;
    core->transport->stride = stride;
    core->call.slice_bytes = stride > 0 ? stride * STRIDE_SLICE_BYTES : LONG_REPLY_BYTES;
}

// The stride that this client has to keep, or 0.
static inline unsigned fairness_stride(const struct core *core, const struct client *client)
{
    return UNLIKELY(client->is_behind) ? core->transport->stride : 0;
}

// The turn has run `count` requests, and `is_cut` if it had more.
static inline void fairness_end_turn(struct core *core, struct client *client, unsigned count,
                                     size_t written, bool is_cut)
{
    struct fairness *fairness = &core->fairness;
    size_t left = client->borrowed.length + client->input.length;
    client->stream->is_ignored = client->discarding;
    if (!client->is_behind)
        fairness->other_requests += count;
    if (count - 1 < LIGHT_TURN_REQUESTS && written <= LIGHT_TURN_BYTES && left == 0) {
        if (client->light_turns == LIGHT_STREAK)
            fairness->light_until_ns = core->now_ns + LIGHT_MEMORY_NS;
        else
            client->light_turns++;
        client->stream->is_heavy = client->is_behind = false;
        return;
    }
    // A client need not give way to itself. Any other light one will speak up again.
    if (client->light_turns == LIGHT_STREAK)
        fairness->light_until_ns = 0;
    client->light_turns = 0;
    // A proxy's link carries many clients.
    client->is_behind = (is_cut || left >= BEHIND_INPUT_BYTES || client->discarding) &&
                        client->session.peer_kind != PEER_PROXY && client->heir == NULL;
    // A small window keeps it from being behind, and a large one would let the next burst in.
    client->stream->is_heavy |= client->is_behind;
}
