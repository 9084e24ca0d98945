// A connection's life: what it waits for, when its input stops, and when it is closed.
#pragma once

#include "engine/core.h"

#define CLIENT_OUTPUT_LIMIT ((size_t)256 << 10)

// Whether its requests must wait until it reads. A client that sends all before it reads would
// then be stuck once its input is full, so replies may take as much as the requests behind them.
static inline bool client_is_backed_up(const struct core *core, const struct client *client)
{
    size_t unsent = client->stream->out.length;
    return UNLIKELY(unsent >= CLIENT_OUTPUT_LIMIT) &&
           (unsent >= client->input.length || buffer_supply_is_crowded(&core->buffers));
}

// Ends the client after its turn, and gives its stream, with this owner, to `heir`'s `opened`. If
// the stream is lost first, `failed` is called. The peer must not have sent more.
static inline void client_detach(struct client *client, struct stream_handler *heir, void *owner)
{
    client->heir = heir;
    client->heir_owner = owner;
    client->session.closing = true;
}

// Sets the core's handler for streams.
void clients_init(struct core *core);
void client_start_session(struct core *core, struct client *client);
void client_set_state(struct core *core, struct client *client, enum client_state state);

// For input that has come, and replies to what has run. Neither can be put off, so clients that
// hold more buffers are reset to make way. Sets `broken` if there are none.
void client_append(struct core *core, struct client *client, struct byte_queue *queue,
                   struct bytes bytes);
// Notes that even a short reply found no buffers. If that lasts, others make way as above.
void client_starve(struct core *core, struct client *client);

// Copies borrowed input, which the transport is about to take back. Sets `broken` if it cannot.
void client_keep_input(struct core *core, struct client *client);
void client_consume(struct client *client, size_t length);
void client_restart_scan(struct client *client);

// Gives a client that has had its turn its next state, or closes it.
void client_settle(struct core *core, struct client *client, bool waits_for_buffers);
// Lets a client that waits for buffers try again, if it may now succeed.
bool clients_wake_waiting(struct core *core);
// Before a flush: keeps the input of those whose turn has not come.
void clients_keep_input(struct core *core);
// Closes the killed, the idle and those that hold buffers without using them. Looks at a few.
void clients_inspect(struct core *core);
void clients_abort_all(struct core *core);
