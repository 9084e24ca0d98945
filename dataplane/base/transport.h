// The line between byte streams and whatever carries them: a DPDK port or kernel sockets.
// A transport and its streams belong to one core, which repeats:
//
//   poll (the handler is called) -> append to streams' `out` and send -> flush -> wait, if idle
#pragma once

#include <netinet/in.h>

#include "base/byte_queue.h"
#include "base/compiler.h"

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct stream {
    // The handler sets the pool and appends. The transport drops bytes once it no longer needs
    // them (TCP: when acknowledged), and clears the queue when the stream is gone.
    struct byte_queue out;
    void *owner;                    // the handler's
    struct stream_handler *handler; // if set, it gets the callbacks in place of the transport's
    bool wants_drained;             // set by the handler, to be told when `out` shrinks
    bool is_heavy;                  // set by the handler: see `stride`
    bool is_ignored;                // likewise, while it drops the stream's input
};

// Ahead of a callback. A handler keeps what each request needs at the start of its `owner`.
static inline void stream_prefetch_owner(const struct stream *stream)
{
    for (size_t line = 0; line < 4; line++)
        __builtin_prefetch((const void *)((uintptr_t)stream->owner + line * CACHE_LINE));
}

// Links between boxes, which have their own handlers, never count.
static inline bool stream_is_bulk(const struct stream *stream)
{
    return stream->out.length > 2 * (size_t)CHUNK_PAGE_SIZE && stream->handler == NULL;
}

// The other end of a datagram. To answer one, pass on its sender. To write first, fill in the
// address and the port, and leave the rest zero.
struct datagram_peer {
    struct in_addr address;
    in_port_t port;      // in network order
    uint8_t next_hop[6]; // the Ethernet address that the datagram came from
};

// Called from `poll` only. A callback may call send, pause, close and abort, on any stream.
struct stream_handler {
    // An accepted stream (its `owner` is NULL), or one from `connect`, is ready.
    void (*opened)(struct stream_handler *handler, struct stream *stream);
    // The next bytes in order. They stay readable until `flush`, even if the stream closes.
    void (*received)(struct stream_handler *handler, struct stream *stream, struct bytes bytes);
    void (*drained)(struct stream_handler *handler, struct stream *stream);
    // The peer will send no more. The stream can still send.
    void (*ended)(struct stream_handler *handler, struct stream *stream);
    // The stream is gone, for the reason in `error` (an errno value), and must not be used again.
    void (*failed)(struct stream_handler *handler, struct stream *stream, int error);
    // Only where UDP is turned on. `payload` stays readable until `flush`; `from` does not.
    void (*datagram)(struct stream_handler *handler, struct bytes payload,
                     const struct datagram_peer *from);
};

// For transports: calls back the stream's own handler, or else the `usual` one.
#define STREAM_CALL(usual, callback, stream, ...)                                       \
    do {                                                                                \
        struct stream_handler *called_ = (stream)->handler ? (stream)->handler : usual; \
        called_->callback(called_, stream, ##__VA_ARGS__);                              \
    } while (0)

typedef void counter_visitor(void *context, const char *name, uint64_t value);

struct transport;

struct transport_ops {
    const char *name;

    // Takes one burst of input and runs due timers. Never blocks. False if nothing arrived.
    bool (*poll)(struct transport *transport, uint64_t now_ns);
    // Transmits for the streams named to `send`, with any acknowledgements that are owed.
    void (*flush)(struct transport *transport, uint64_t now_ns);
    // Sleeps until input may have come, a timer is due, `wake` is called or `limit_ns` has passed.
    // A port that cannot interrupt naps instead, for longer as `idle_ns` grows.
    void (*wait)(struct transport *transport, uint64_t idle_ns, uint64_t limit_ns);
    // Ends the current or next `wait`. Safe from any thread and from a signal handler.
    void (*wake)(struct transport *transport);

    // Starts a connection, which ends in `opened` or `failed`. NULL if none can be started.
    struct stream *(*connect)(struct transport *transport, const union endpoint *peer, void *owner);
    // `out` has grown.
    void (*send)(struct transport *transport, struct stream *stream);
    // Stops or restarts input. Bytes that the peer was already allowed to send may still come.
    void (*pause)(struct transport *transport, struct stream *stream, bool paused);
    // Both give the stream up, and no callback follows. `close` first delivers `out`, within a
    // time limit, and discards further input; `abort` clears `out` at once and resets the peer.
    void (*close)(struct transport *transport, struct stream *stream);
    void (*abort)(struct transport *transport, struct stream *stream);

    // Room for one datagram, straight in its frame. NULL if none can be sent now, as when buffers
    // are short or the peer's Ethernet address is still being asked for. Call no other operation
    // before `datagram_end`, which sends `length` bytes by the next `flush`, or nothing for 0.
    // A transport that has no datagrams leaves both NULL.
    char *(*datagram_begin)(struct transport *transport, const struct datagram_peer *peer,
                            size_t *capacity);
    void (*datagram_end)(struct transport *transport, size_t length);

    void (*endpoints)(struct transport *transport, const struct stream *stream,
                      union endpoint *local, union endpoint *peer);
    // For a transport that gets the memory for its streams from its user, and else NULL: whether
    // it needs another CHUNK_PAGE_SIZE bytes to accept `spare` more. A page is its own for good.
    bool (*wants_page)(struct transport *transport, size_t spare);
    void (*add_page)(struct transport *transport, void *page);
    // Visits the same names in the same order on every core. Safe from any thread.
    void (*counters)(struct transport *transport, counter_visitor *visit, void *context);
};

struct transport {
    const struct transport_ops *ops;
    struct stream_handler *handler; // set by the user before the first `poll`
    // Set by the user. Unless it is 0, a `flush` sends only about that many pages of a bulk stream,
    // so that the next `poll` comes soon, and one that `is_heavy` may be offered a small window.
    // One that `is_ignored` may have to wait for that.
    unsigned stride;
};
