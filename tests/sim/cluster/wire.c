#include "tests/sim/cluster/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/sim/cluster/world.h"

#define FIRST_ADDRESS 0x7f000001
#define WINDOW ((size_t)128 << 10)
#define PATIENCE_NS (10 * NS_PER_SECOND)

enum segment_kind {
    SEGMENT_OPEN,
    SEGMENT_DATA,
    SEGMENT_END,
    SEGMENT_RESET,
};

struct wire_segment {
    struct wire_segment *next;
    enum segment_kind kind;
    uint64_t due_ns;
    size_t length;
    char data[];
};

struct wire_end {
    struct stream stream;
    LIST_ENTRY(wire_end) siblings;
    struct wire_end *peer; // NULL once that is gone
    unsigned peer_host;
    bool is_known; // to its handler
    bool is_paused;
    bool is_closing;
    bool has_output;
    bool is_gone;     // to be freed at the next flush
    int error;        // to be reported at the next poll
    size_t in_flight; // the first so many bytes of `out` have been sent
    size_t delivered; // and so many of those have arrived
    uint64_t waiting_since_ns;
    struct wire_segment *inbox;
    struct wire_segment **inbox_end;
};

union endpoint wire_endpoint(unsigned host)
{
    return (union endpoint){.v4 = {.sin_family = AF_INET,
                                   .sin_port = htons(6379),
                                   .sin_addr = {htonl(FIRST_ADDRESS + host)}}};
}

static bool is_cut(const struct wire *wire, unsigned from, unsigned to)
{
    return world_now_ns() < wire->cut_until_ns[from][to];
}

static struct wire_end *add_end(struct wire_port *port, unsigned peer_host)
{
    struct wire_end *end = calloc(1, sizeof(*end));
    CHECK(end != NULL);
    end->peer_host = peer_host;
    end->inbox_end = &end->inbox;
    LIST_INSERT_HEAD(&port->ends, end, siblings);
    return end;
}

// Returns where the bytes go, or NULL if nobody will get them.
static char *post(const struct wire *wire, struct wire_end *to, enum segment_kind kind,
                  size_t length)
{
    if (to == NULL)
        return NULL;
    struct wire_segment *segment = malloc(sizeof(*segment) + length);
    CHECK(segment != NULL);
    *segment = (struct wire_segment){NULL, kind, world_now_ns() + world_below(wire->most_delay_ns),
                                     length};
    *to->inbox_end = segment;
    to->inbox_end = &segment->next;
    return segment->data;
}

static void free_segments(struct wire_segment *segment)
{
    while (segment != NULL) {
        struct wire_segment *next = segment->next;
        free(segment);
        segment = next;
    }
}

static void part(struct wire_end *end)
{
    if (end->peer != NULL)
        end->peer->peer = NULL;
    end->peer = NULL;
    end->is_gone = true;
}

static void give_up(struct wire_port *port, struct wire_end *end, enum segment_kind last)
{
    post(port->wire, end->peer, last, 0);
    byte_queue_clear(&end->stream.out);
    part(end);
}

static void fail_end(struct wire_port *port, struct wire_end *end, int error)
{
    give_up(port, end, SEGMENT_RESET);
    if (end->is_known && !end->is_closing)
        STREAM_CALL(port->transport.handler, failed, &end->stream, error);
}

static void take_segment(struct wire_port *port, struct wire_end *end)
{
    struct stream_handler *handler = port->transport.handler;
    struct wire_segment *segment = end->inbox;
    end->inbox = segment->next;
    if (end->inbox == NULL)
        end->inbox_end = &end->inbox;
    segment->next = port->spent;
    port->spent = segment;
    if (end->peer != NULL)
        end->peer->delivered += segment->length;
    if (segment->kind == SEGMENT_RESET) {
        fail_end(port, end, ECONNRESET);
    } else if (end->is_closing) {
        return;
    } else if (segment->kind == SEGMENT_OPEN) {
        if (!end->is_known)
            post(port->wire, end->peer, SEGMENT_OPEN, 0);
        end->is_known = true;
        end->waiting_since_ns = 0;
        STREAM_CALL(handler, opened, &end->stream);
    } else if (segment->kind == SEGMENT_DATA) {
        STREAM_CALL(handler, received, &end->stream,
                    (struct bytes){segment->data, segment->length});
    } else {
        STREAM_CALL(handler, ended, &end->stream);
    }
}

// False if nothing can have come.
static bool hear_peer(struct wire_port *port, struct wire_end *end)
{
    bool has_heard = end->delivered > 0;
    if (has_heard) {
        byte_queue_drop(&end->stream.out, end->delivered);
        end->in_flight -= end->delivered;
        end->delivered = 0;
        end->waiting_since_ns = end->in_flight > 0 ? world_now_ns() : 0;
        if (end->stream.wants_drained && !end->is_closing)
            STREAM_CALL(port->transport.handler, drained, &end->stream);
    }
    while (!end->is_gone && end->inbox != NULL && end->inbox->due_ns <= world_now_ns() &&
           (!end->is_paused || end->peer == NULL)) {
        take_segment(port, end);
        has_heard = true;
        if (world_one_in(4))
            break;
    }
    return has_heard;
}

static bool wire_poll(struct transport *transport, UNUSED uint64_t now_ns)
{
    struct wire_port *port = (struct wire_port *)transport;
    const struct wire *wire = port->wire;
    bool has_heard = false;
    struct wire_end *end;
    LIST_FOREACH (end, &port->ends, siblings) {
        bool hears = !is_cut(wire, end->peer_host, port->host);
        if (!end->is_gone && end->error == 0 && hears)
            has_heard |= hear_peer(port, end);
        if (end->is_gone)
            continue;
        bool is_answered = hears && !is_cut(wire, port->host, end->peer_host) &&
                           wire->core_counts[end->peer_host] > 0;
        if (end->error != 0)
            fail_end(port, end, end->error);
        else if (end->waiting_since_ns != 0 && is_answered && end->peer == NULL && !end->inbox)
            fail_end(port, end, ECONNRESET);
        else if (end->waiting_since_ns != 0 && !is_answered &&
                 world_now_ns() - end->waiting_since_ns > PATIENCE_NS)
            fail_end(port, end, ETIMEDOUT);
    }
    return has_heard;
}

static void transmit(struct wire_port *port, struct wire_end *end)
{
    struct byte_queue *out = &end->stream.out;
    while (end->in_flight < MIN(out->length, WINDOW)) {
        size_t length = MIN(out->length, WINDOW) - end->in_flight;
        length = MIN(world_one_in(4) ? 1 + world_below(length) : length, 9000);
        char *data = post(port->wire, end->peer, SEGMENT_DATA, length);
        struct byte_cursor cursor = byte_queue_seek(out, end->in_flight);
        if (data != NULL)
            byte_cursor_copy(&cursor, data, length);
        end->in_flight += length;
        if (end->waiting_since_ns == 0)
            end->waiting_since_ns = world_now_ns();
    }
    end->has_output = end->in_flight < out->length;
}

static void wire_flush(struct transport *transport, UNUSED uint64_t now_ns)
{
    struct wire_port *port = (struct wire_port *)transport;
    free_segments(port->spent);
    port->spent = NULL;
    for (struct wire_end *end = LIST_FIRST(&port->ends), *next; end != NULL; end = next) {
        next = LIST_NEXT(end, siblings);
        if (!end->is_gone && end->has_output)
            transmit(port, end);
        if (!end->is_gone && end->is_closing && !end->has_output)
            give_up(port, end, SEGMENT_END);
        if (end->is_gone) {
            LIST_REMOVE(end, siblings);
            free_segments(end->inbox);
            free(end);
        }
    }
}

static void wire_wait(UNUSED struct transport *transport, UNUSED uint64_t idle_ns,
                      UNUSED uint64_t limit_ns)
{
}

static void wire_wake(UNUSED struct transport *transport)
{
}

static struct stream *wire_connect(struct transport *transport, const union endpoint *peer,
                                   void *owner)
{
    struct wire_port *port = (struct wire_port *)transport;
    struct wire *wire = port->wire;
    unsigned host = ntohl(peer->v4.sin_addr.s_addr) - FIRST_ADDRESS;
    CHECK(host < WIRE_MAX_HOSTS);
    struct wire_end *end = add_end(port, host);
    end->stream.owner = owner;
    end->is_known = true;
    end->waiting_since_ns = world_now_ns();
    if (wire->core_counts[host] > 0) {
        end->peer = add_end(&wire->ports[host][world_below(wire->core_counts[host])], port->host);
        end->peer->peer = end;
        post(wire, end->peer, SEGMENT_OPEN, 0);
    }
    return &end->stream;
}

static void wire_send(UNUSED struct transport *transport, struct stream *stream)
{
    ((struct wire_end *)stream)->has_output = true;
}

static void wire_pause(UNUSED struct transport *transport, struct stream *stream, bool paused)
{
    ((struct wire_end *)stream)->is_paused = paused;
}

static void wire_close(UNUSED struct transport *transport, struct stream *stream)
{
    struct wire_end *end = (struct wire_end *)stream;
    end->is_closing = end->has_output = true;
    end->is_paused = false;
}

static void wire_abort(struct transport *transport, struct stream *stream)
{
    give_up((struct wire_port *)transport, (struct wire_end *)stream, SEGMENT_RESET);
}

static void wire_endpoints(struct transport *transport, const struct stream *stream,
                           union endpoint *local, union endpoint *peer)
{
    *local = wire_endpoint(((struct wire_port *)transport)->host);
    *peer = wire_endpoint(((const struct wire_end *)stream)->peer_host);
}

static void wire_counters(UNUSED struct transport *transport, UNUSED counter_visitor *visit,
                          UNUSED void *context)
{
}

void wire_plug(struct wire *wire, unsigned host, unsigned core_count)
{
    static const struct transport_ops ops = {
        .name = "simulated",
        .poll = wire_poll,
        .flush = wire_flush,
        .wait = wire_wait,
        .wake = wire_wake,
        .connect = wire_connect,
        .send = wire_send,
        .pause = wire_pause,
        .close = wire_close,
        .abort = wire_abort,
        .endpoints = wire_endpoints,
        .counters = wire_counters,
    };
    wire->core_counts[host] = core_count;
    for (unsigned i = 0; i < core_count; i++)
        wire->ports[host][i] =
            (struct wire_port){.transport.ops = &ops, .wire = wire, .host = host};
}

void wire_sever(struct wire *wire, unsigned host, bool resets)
{
    for (unsigned i = 0; i < wire->core_counts[host]; i++) {
        struct wire_end *end;
        LIST_FOREACH (end, &wire->ports[host][i].ends, siblings) {
            // Nothing sends again what was lost on the way.
            if (end->peer != NULL && (is_cut(wire, host, end->peer_host) || world_one_in(2))) {
                free_segments(end->peer->inbox);
                end->peer->inbox = NULL;
                end->peer->inbox_end = &end->peer->inbox;
            }
            if (resets || end->peer_host == wire->watchful_host)
                post(wire, end->peer, SEGMENT_RESET, 0);
            part(end);
        }
    }
}

void wire_unplug(struct wire *wire, unsigned host)
{
    for (unsigned i = 0; i < wire->core_counts[host]; i++)
        wire_flush(&wire->ports[host][i].transport, 0);
    wire->core_counts[host] = 0;
}

void wire_reset_some(struct wire *wire, unsigned host, unsigned odds)
{
    for (unsigned i = 0; i < wire->core_counts[host]; i++) {
        struct wire_end *end;
        LIST_FOREACH (end, &wire->ports[host][i].ends, siblings) {
            if (!world_one_in(odds))
                continue;
            end->error = ECONNRESET;
            // The other end may take what is on its way first.
            if (end->peer != NULL && world_one_in(2))
                end->peer->error = ECONNRESET;
        }
    }
}
