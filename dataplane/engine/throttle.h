// Makes a tenant's clients wait: for its rate limit, and for its password to be checked.
//
// A tenant has one clock for the node, `paid_until_ns`. A core buys a few requests' credit by
// moving that clock on, and may spend it once the real clock has caught up, so cores are served in
// order. Meanwhile the tenant's clients wait in line with their input unread, which costs nothing.
#pragma once

#include "engine/core.h"

void throttles_init(struct core *core);

// How many requests a client of a tenant may have now. With 0, it is marked to wait.
unsigned throttle_start_turn(struct core *core, struct client *client);
// Charges for the turn's requests, and lets the next in line go if there is credit left.
void throttle_end_turn(struct core *core, struct turn *turn);
// Gives back the charge for the turn's requests from `next` on, which did not run. The rest cost
// more if they and their `written` replies were long.
void throttle_settle(struct core *core, const struct turn *turn, unsigned next, size_t written);
// Charges for what follows an AUTH in its datagram, which cannot wait and so may be refused.
void throttle_datagram(struct core *core, const struct request *auth);

// A command counts once for each of its keys.
unsigned request_cost(const struct request *request);

static inline bool client_is_limited(const struct core *core, const struct client *client)
{
    const struct session *session = &client->session;
    return session->tenant != TENANT_DEFAULT && !session->is_exempt &&
           core->server->tenants.all[session->tenant].rate != 0;
}

// The line that a client joins to be CLIENT_THROTTLED.
struct client_queue *throttle_line(struct core *core, const struct client *client);

bool throttles_release(struct core *core);

// Makes ready those whose wait is over. Returns whether there were any.
static inline bool throttles_poll(struct core *core)
{
    return UNLIKELY(core->now_ns >= core->throttles.next_due_ns ||
                    !TAILQ_EMPTY(&core->throttles.checking)) &&
           throttles_release(core);
}
