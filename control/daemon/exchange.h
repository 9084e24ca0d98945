// A request to the daemon, from its arrival to its last reply.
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
    size_t (*backlog)(void *context); // may be NULL
};

// These take `body`.
void exchange_reply(struct exchange *exchange, json_t *body);
// One reply of several; it does not end the exchange. False if the asker has left.
bool exchange_send(struct exchange *exchange, json_t *body, struct bytes attachment);

void exchange_fail(struct exchange *exchange, const char *format, ...) PRINTF_LIKE(2);
// A reply_handler, whose context is an exchange: ends it with that reply.
void exchange_relay(void *exchange, const struct message *reply);
// An op that passes the request to the dataplane as it is.
void exchange_forward(struct exchange *exchange);

static inline bool exchange_is_abandoned(const struct exchange *exchange)
{
    return exchange->handle == NULL;
}

// Bytes that the asker has yet to read. A stream should drop or wait while there are many.
size_t exchange_backlog(const struct exchange *exchange);

// For askers, within the daemon too. Opening takes `body`, and copies the attachment. The replies
// may come, and the exchange be freed, before exchange_run returns.
struct exchange *exchange_open(struct control *control, json_t *body, struct bytes attachment,
                               reply_handler *handle, void *context);
void exchange_run(struct exchange *exchange);
