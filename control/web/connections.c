#include "control/web/connections.h"

#include <stdlib.h>
#include <sys/socket.h>

#include <event2/bufferevent.h>
#include <event2/event.h>

#include "base/compiler.h"
#include "control/common/allocate.h"

// What a client may send ahead of the request that is being answered.
#define MAX_UNREAD (32 << 10)

struct arrival {
    struct connections *connections;
    struct bufferevent *stream;
};

static void on_close(struct evhttp_connection *connection, void *context)
{
    struct connections *self = context;
    unsigned kept = 0;
    for (unsigned i = 0; i < self->count; i++) {
        if (self->open[i] != connection)
            self->open[kept++] = self->open[i];
    }
    self->count = kept;
}

// evhttp has by now made its connection the context of the stream's callbacks.
static void on_arrival(UNUSED evutil_socket_t socket, UNUSED short what, void *context)
{
    struct arrival *arrival = context;
    struct connections *self = arrival->connections;
    void *connection = NULL;
    bufferevent_getcb(arrival->stream, NULL, NULL, NULL, &connection);
    if (connection != NULL) {
        CHECK(evhttp_connection_get_bufferevent(connection) == arrival->stream);
        if (self->count == CONNECTIONS_MAX) {
            // evhttp sees the end and frees the connection, even in the middle of a request.
            struct evhttp_connection *oldest = self->open[0];
            shutdown(bufferevent_getfd(evhttp_connection_get_bufferevent(oldest)), SHUT_RDWR);
            on_close(oldest, self);
        }
        self->open[self->count++] = connection;
        evhttp_connection_set_closecb(connection, on_close, self);
    }
    bufferevent_decref(arrival->stream);
    free(arrival);
}

static struct bufferevent *stream_create(struct event_base *events, void *connections)
{
    struct bufferevent *stream = bufferevent_socket_new(events, -1, BEV_OPT_CLOSE_ON_FREE);
    CHECK(stream != NULL);
    bufferevent_setwatermark(stream, EV_READ, 0, MAX_UNREAD);
    struct arrival *arrival = control_allocate(sizeof(*arrival));
    *arrival = (struct arrival){connections, stream};
    bufferevent_incref(stream);
    CHECK(event_base_once(events, -1, EV_TIMEOUT, on_arrival, arrival, NULL) == 0);
    return stream;
}

void connections_limit(struct connections *connections, struct evhttp *http)
{
    evhttp_set_bevcb(http, stream_create, connections);
}
