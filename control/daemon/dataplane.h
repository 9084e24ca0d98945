// The daemon's connection to its dataplane, which it makes again whenever it is lost.
#pragma once

#include "control/daemon/control.h"

void dataplane_start(struct control *control);
// Fails the requests that wait, and all later ones.
void dataplane_stop(struct control *control);
void dataplane_free(struct control *control);

// The reply to `hello` (version, pid, address), or NULL while the dataplane is not connected.
const struct message *dataplane_hello(const struct control *control);

// Takes `body`, and copies the attachment. Requests run in order. Unless `handle` is NULL, it is
// called exactly once: with an error if the dataplane is gone or takes over 10 seconds. If the
// request cannot be sent at all, that call comes before this one returns.
void dataplane_ask(struct control *control, json_t *body, struct bytes attachment,
                   reply_handler *handle, void *context);
