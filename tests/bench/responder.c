#include "tests/bench/responder.h"

#include <stdio.h>

#include "api/address.h"
#include "base/clock.h"
#include "base/region.h"
#include "resp/reply_reader.h"
#include "tests/bench/allocate.h"
#include "tests/bench/load.h"

#define SMALL_BUFFERS (2 * RESPONDER_MAX_CLIENTS * (size_t)CHUNK_SMALL_SIZE)
#define BUFFERS ((size_t)128 << 20)
#define SPIN_NS NS_PER_MS
#define NAP_NS (50 * NS_PER_MS)

struct client {
    struct stream *stream; // NULL while the place is free
    struct client *next_free;
    // A command is an array of strings, so the reply reader finds its end too.
    struct reply_reader reader;
};

struct responder {
    struct stream_handler handler;
    struct transport *transport;
    struct bytes reply;
    struct chunk_pool pool;
    struct client *free_clients;
    struct client clients[RESPONDER_MAX_CLIENTS];
};

static struct responder *responder_of(struct stream_handler *handler)
{
    return CONTAINER_OF(handler, struct responder, handler);
}

static void release(struct responder *responder, struct client *client)
{
    *client = (struct client){.next_free = responder->free_clients};
    responder->free_clients = client;
}

static void hang_up(struct stream_handler *handler, struct stream *stream)
{
    struct responder *responder = responder_of(handler);
    if (stream->owner != NULL)
        release(responder, stream->owner);
    responder->transport->ops->abort(responder->transport, stream);
}

static void on_opened(struct stream_handler *handler, struct stream *stream)
{
    struct responder *responder = responder_of(handler);
    struct client *client = responder->free_clients;
    if (client == NULL) {
        hang_up(handler, stream);
        return;
    }
    responder->free_clients = client->next_free;
    client->stream = stream;
    stream->owner = client;
    stream->out.pool = &responder->pool;
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    struct responder *responder = responder_of(handler);
    struct client *client = stream->owner;
    while (bytes.length > 0) {
        enum reply_status status = reply_read(&client->reader, &bytes);
        if (status == REPLY_MALFORMED ||
            (status == REPLY_COMPLETE && !byte_queue_append(&stream->out, responder->reply))) {
            hang_up(handler, stream);
            return;
        }
    }
    if (stream->out.length > 0)
        responder->transport->ops->send(responder->transport, stream);
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    (void)error;
    if (stream->owner != NULL)
        release(responder_of(handler), stream->owner);
}

static void on_datagram(struct stream_handler *handler, struct bytes payload,
                        const struct datagram_peer *from)
{
    struct responder *responder = responder_of(handler);
    struct transport *transport = responder->transport;
    size_t capacity;
    char *answer = payload.length > DATAGRAM_ID_SIZE
                       ? transport->ops->datagram_begin(transport, from, &capacity)
                       : NULL;
    if (answer == NULL)
        return;
    memcpy(answer, payload.data, DATAGRAM_ID_SIZE);
    size_t length = DATAGRAM_ID_SIZE;
    payload = bytes_after(payload, DATAGRAM_ID_SIZE);
    struct reply_reader reader = {0};
    while (payload.length > 0 && length + responder->reply.length <= capacity &&
           reply_read(&reader, &payload) == REPLY_COMPLETE) {
        memcpy(answer + length, responder->reply.data, responder->reply.length);
        length += responder->reply.length;
    }
    transport->ops->datagram_end(transport, length);
}

static void serve(struct transport *transport, const atomic_bool *stop)
{
    uint64_t last_input_ns = 0;
    while (!atomic_load_explicit(stop, memory_order_relaxed)) {
        uint64_t now_ns = clock_monotonic_ns();
        if (transport->ops->poll(transport, now_ns))
            last_input_ns = now_ns;
        transport->ops->flush(transport, now_ns);
        if (now_ns - last_input_ns > SPIN_NS)
            transport->ops->wait(transport, now_ns - last_input_ns, NAP_NS);
    }
}

void responder_run(struct transport *transport, const union endpoint *address, size_t value_size,
                   const atomic_bool *stop)
{
    char *reply;
    int length = value_size > 0
                     ? asprintf(&reply, "$%zu\r\n%0*d\r\n", value_size, (int)value_size, 0)
                     : asprintf(&reply, "+OK\r\n");
    CHECK(length > 0);
    struct responder *responder = ALLOCATE(struct responder, 1);
    responder->transport = transport;
    responder->reply = (struct bytes){reply, length};
    responder->handler = (struct stream_handler){
        .opened = on_opened,
        .received = on_received,
        .ended = hang_up,
        .failed = on_failed,
        .datagram = on_datagram,
    };
    char *buffers = allocated(region_map(BUFFERS));
    chunk_pool_add_small(&responder->pool, buffers, SMALL_BUFFERS);
    chunk_pool_add_pages(&responder->pool, buffers + SMALL_BUFFERS, BUFFERS - SMALL_BUFFERS);
    for (size_t i = RESPONDER_MAX_CLIENTS; i-- > 0;)
        release(responder, &responder->clients[i]);

    transport->handler = &responder->handler;
    char text[ENDPOINT_MAX_TEXT];
    endpoint_format(address, text);
    printf("ready on %s\n", text);
    fflush(stdout);
    serve(transport, stop);

    for (size_t i = 0; i < RESPONDER_MAX_CLIENTS; i++) {
        if (responder->clients[i].stream != NULL)
            transport->ops->abort(transport, responder->clients[i].stream);
    }
    transport->ops->flush(transport, clock_monotonic_ns());
    transport->handler = NULL;
    region_unmap(buffers, BUFFERS);
    free(responder);
    free(reply);
}
