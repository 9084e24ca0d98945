// One core's transport on kernel sockets. Private to the socket driver.
//
// Core 0 accepts, and passes each socket down a pipe to the core that has the fewest.
#pragma once

#include <sys/queue.h>

#include "base/compiler.h"
#include "base/counter.h"
#include "base/transport.h"
#include "drivers/sleeper.h"

#define SOCKET_INPUT_SIZE ((size_t)512 << 10)
#define SOCKET_FILES_PER_CORE 4

enum socket_state {
    SOCKET_UNUSED,
    SOCKET_CONNECTING,
    SOCKET_OPEN,
    SOCKET_CLOSING, // given up by the handler; `out` is still being delivered
};

struct socket_stream {
    struct stream stream;
    TAILQ_ENTRY(socket_stream) link; // in `unused`, `released`, `closing` or `noticed`
    TAILQ_ENTRY(socket_stream) send_link;
    uint64_t close_by_ns;
    int fd;
    int error;        // for the handler, at the next poll
    uint32_t watched; // epoll's events
    enum socket_state state;
    bool is_noticed;
    bool is_sending;
    bool is_blocked; // the kernel's buffer is full
    bool is_paused;
    bool has_ended;
};

TAILQ_HEAD(socket_list, socket_stream);

struct socket_transport {
    _Alignas(CACHE_LINE) struct transport transport;
    int epoll_fd;
    int listen_fd; // core 0 only; otherwise -1
    int arrivals[2];
    struct socket_transport *siblings; // every core's
    unsigned sibling_count;
    size_t capacity;

    char *input; // SOCKET_INPUT_SIZE bytes, which hold what was received until the next flush
    size_t input_used;
    uint64_t now_ns;
    struct socket_list unused;
    struct socket_list released; // events of this burst may still name them
    struct socket_list closing;  // by deadline
    struct socket_list noticed;  // with news for the handler
    struct socket_list sending;
    struct counter refused;

    _Alignas(CACHE_LINE) struct sleeper sleeper;
    _Atomic size_t load; // streams in use or in the pipe; core 0 and the owner write it
    struct socket_stream *streams;
};

// The fields from `listen_fd` to `input`, but for `arrivals`, and `streams` must be set.
// False, with errno set, if the system refuses. Destroy the transport either way.
bool socket_transport_init(struct socket_transport *self);
void socket_transport_destroy(struct socket_transport *self);
// No delay and keepalive. Accepted sockets inherit both from their listener.
void socket_tune(int fd);
