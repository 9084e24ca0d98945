// The daemon's own socket. A connection carries one exchange at a time.
#include <event2/listener.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "control/daemon/exchange.h"
#include "control/daemon/wire.h"

#define MAX_PEERS 256
#define READ_AHEAD ((size_t)64 << 10)

struct peer {
    LIST_ENTRY(peer) list;
    struct control *control;
    struct bufferevent *stream;
    struct message_reader reader;
    struct exchange *exchange;
};

struct peers {
    struct evconnlistener *listener;
    LIST_HEAD(, peer) all;
    unsigned count;
};

static void peer_close(struct peer *peer)
{
    struct peers *peers = peer->control->peers;
    if (peer->exchange != NULL)
        peer->exchange->handle = NULL;
    LIST_REMOVE(peer, list);
    bufferevent_free(peer->stream);
    message_reader_reset(&peer->reader);
    free(peer);
    if (peers->count-- == MAX_PEERS)
        evconnlistener_enable(peers->listener);
}

static void on_closed(UNUSED struct bufferevent *stream, UNUSED short what, void *peer)
{
    peer_close(peer);
}

static void on_reply(void *context, const struct message *reply)
{
    struct peer *peer = context;
    struct failure failure;
    if (!wire_write(peer->stream, reply, &failure)) {
        struct message error = {.body = message_failure(failure.text)};
        CHECK(wire_write(peer->stream, &error, &failure));
        json_decref(error.body);
    }
    peer->exchange = NULL;
}

// Called on input, and when the reply has been sent.
static void peer_advance(struct bufferevent *stream, void *context)
{
    struct peer *peer = context;
    if (peer->exchange != NULL || wire_unsent(stream) > 0)
        return;
    struct message request;
    struct failure failure;
    enum message_progress progress = wire_read(stream, &peer->reader, &request, &failure);
    if (progress == MESSAGE_INVALID)
        peer_close(peer);
    if (progress != MESSAGE_WHOLE)
        return;
    peer->exchange = exchange_open(peer->control, request.body, request.attachment, on_reply, peer);
    message_reader_reset(&peer->reader);
    exchange_run(peer->exchange);
}

static void on_arrival(struct evconnlistener *listener, evutil_socket_t socket,
                       UNUSED struct sockaddr *address, UNUSED int size, void *context)
{
    struct control *control = context;
    struct peer *peer = control_allocate(sizeof(*peer));
    peer->control = control;
    peer->stream = bufferevent_socket_new(control->events, socket, BEV_OPT_CLOSE_ON_FREE);
    CHECK(peer->stream != NULL);
    bufferevent_setcb(peer->stream, peer_advance, peer_advance, on_closed, peer);
    bufferevent_setwatermark(peer->stream, EV_READ, 0, READ_AHEAD);
    bufferevent_enable(peer->stream, EV_READ);
    LIST_INSERT_HEAD(&control->peers->all, peer, list);
    if (++control->peers->count == MAX_PEERS)
        evconnlistener_disable(listener);
}

static bool peers_start(struct control *control, UNUSED struct failure *failure)
{
    control->peers = control_allocate(sizeof(*control->peers));
    control->peers->listener = evconnlistener_new(
        control->events, on_arrival, control, LEV_OPT_CLOSE_ON_EXEC, 0, control->listener.socket);
    CHECK(control->peers->listener != NULL);
    return true;
}

static void peers_stop(struct control *control)
{
    for (struct peer *peer = LIST_FIRST(&control->peers->all), *next; peer != NULL; peer = next) {
        next = LIST_NEXT(peer, list);
        peer_close(peer);
    }
    evconnlistener_free(control->peers->listener);
    free(control->peers);
}

const struct control_module peers_module = {.start = peers_start, .stop = peers_stop};
