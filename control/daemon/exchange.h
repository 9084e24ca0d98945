// A request to the daemon, from its arrival to its reply.
//
// An op must end its exchange once, now or later, by exchange_reply, _fail or _relay. Until then
// the exchange and its request stay valid, even if the asker has left.
#pragma once

#include "control/daemon/control.h"

struct exchange {
    struct control *control;
    struct message request;
    void *state; // the op's own

    // The asker's. It sets `handle` to NULL when it leaves.
    reply_handler *handle;
    void *context;
};

// Takes `body`.
void exchange_reply(struct exchange *exchange, json_t *body);
void exchange_fail(struct exchange *exchange, const char *format, ...) PRINTF_LIKE(2);
// A reply_handler, whose context is an exchange: ends it with that reply.
void exchange_relay(void *exchange, const struct message *reply);
// An op that passes the request to the dataplane as it is.
void exchange_forward(struct exchange *exchange);

// For askers, within the daemon too. Opening takes `body`, and copies the attachment. The reply
// may come, and the exchange be freed, before exchange_run returns.
struct exchange *exchange_open(struct control *control, json_t *body, struct bytes attachment,
                               reply_handler *handle, void *context);
void exchange_run(struct exchange *exchange);
