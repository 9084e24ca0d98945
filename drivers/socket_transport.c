#include "drivers/socket_transport.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "api/address.h"
#include "base/clock.h"

#define BURST 64
#define MAX_READ ((size_t)64 << 10)
#define MAX_WRITE_PIECES 64
#define CLOSE_PATIENCE_NS (10 * NS_PER_SECOND)
#define KEEPALIVE_SECONDS 300

static struct socket_transport *transport_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct socket_transport, transport);
}

static struct socket_stream *socket_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct socket_stream, stream);
}

void socket_tune(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
}

static bool epoll_set(struct socket_transport *self, int action, int fd, uint32_t events, void *tag)
{
    struct epoll_event event = {.events = events, .data.ptr = tag};
    return epoll_ctl(self->epoll_fd, action, fd, &event) == 0;
}

static void stream_watch(struct socket_transport *self, struct socket_stream *socket)
{
    uint32_t wanted = EPOLLOUT;
    if (socket->state != SOCKET_CONNECTING) {
        wanted = socket->is_blocked ? EPOLLOUT : 0;
        wanted |= socket->is_paused || socket->has_ended ? 0 : EPOLLIN;
    }
    if (wanted != socket->watched)
        CHECK(epoll_set(self, EPOLL_CTL_MOD, socket->fd, wanted, socket));
    socket->watched = wanted;
}

// Takes over `fd`, which `load` already counts. NULL if there is no room.
static struct socket_stream *stream_take(struct socket_transport *self, int fd,
                                         enum socket_state state)
{
    struct socket_stream *socket = TAILQ_FIRST(&self->unused);
    uint32_t watched = state == SOCKET_OPEN ? EPOLLIN : EPOLLOUT;
    if (socket == NULL || !epoll_set(self, EPOLL_CTL_ADD, fd, watched, socket)) {
        close(fd);
        self->load--;
        counter_add(&self->refused, 1);
        return NULL;
    }
    TAILQ_REMOVE(&self->unused, socket, link);
    *socket = (struct socket_stream){.fd = fd, .state = state, .watched = watched};
    return socket;
}

static void stream_unlist(struct socket_transport *self, struct socket_stream *socket)
{
    if (socket->is_noticed)
        TAILQ_REMOVE(&self->noticed, socket, link);
    else if (socket->state == SOCKET_CLOSING)
        TAILQ_REMOVE(&self->closing, socket, link);
    socket->is_noticed = false;
}

static void stream_release(struct socket_transport *self, struct socket_stream *socket)
{
    stream_unlist(self, socket);
    if (socket->is_sending)
        TAILQ_REMOVE(&self->sending, socket, send_link);
    byte_queue_clear(&socket->stream.out);
    close(socket->fd);
    socket->state = SOCKET_UNUSED;
    TAILQ_INSERT_TAIL(&self->released, socket, link);
    self->load--;
}

static void stream_reset(struct socket_transport *self, struct socket_stream *socket)
{
    setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    stream_release(self, socket);
}

static void stream_fail(struct socket_transport *self, struct socket_stream *socket, int error)
{
    bool is_owned = socket->state != SOCKET_CLOSING;
    stream_release(self, socket);
    if (is_owned)
        STREAM_CALL(self->transport.handler, failed, &socket->stream, error);
}

// Callbacks run only in poll, so what happens elsewhere waits in a list.
static void stream_notice(struct socket_transport *self, struct socket_stream *socket, int error)
{
    if (!socket->is_noticed)
        TAILQ_INSERT_TAIL(&self->noticed, socket, link);
    socket->is_noticed = true;
    if (socket->error == 0)
        socket->error = error;
}

static void stream_schedule(struct socket_transport *self, struct socket_stream *socket)
{
    if (!socket->is_sending && !socket->is_blocked && socket->state != SOCKET_CONNECTING) {
        socket->is_sending = true;
        TAILQ_INSERT_TAIL(&self->sending, socket, send_link);
    }
}

// Starts the time limit of a closing stream, or starts it again after progress.
static void stream_await_close(struct socket_transport *self, struct socket_stream *socket)
{
    stream_unlist(self, socket);
    socket->state = SOCKET_CLOSING;
    socket->close_by_ns = self->now_ns + CLOSE_PATIENCE_NS;
    TAILQ_INSERT_TAIL(&self->closing, socket, link);
}

// Returns 0 or an errno value. A full buffer is no error.
static int stream_write(struct socket_stream *socket, size_t most_pieces)
{
    struct byte_queue *out = &socket->stream.out;
    struct byte_cursor cursor = byte_queue_seek(out, 0);
    struct iovec pieces[MAX_WRITE_PIECES];
    struct msghdr message = {.msg_iov = pieces};
    for (size_t left = out->length; left > 0 && message.msg_iovlen < most_pieces;) {
        struct bytes piece = byte_cursor_next(&cursor, left);
        pieces[message.msg_iovlen++] = (struct iovec){(void *)piece.data, piece.length};
        left -= piece.length;
    }
    if (message.msg_iovlen == 0)
        return 0;
    ssize_t sent = message.msg_iovlen == 1
                       ? send(socket->fd, pieces[0].iov_base, pieces[0].iov_len, MSG_NOSIGNAL)
                       : sendmsg(socket->fd, &message, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN ? 0 : errno;
    byte_queue_drop(out, (size_t)sent);
    return 0;
}

static void stream_transmit(struct socket_transport *self, struct socket_stream *socket)
{
    size_t before = socket->stream.out.length;
    unsigned stride = stream_is_bulk(&socket->stream) ? self->transport.stride : 0;
    int error = stream_write(socket, stride > 0 ? MIN(stride, MAX_WRITE_PIECES) : MAX_WRITE_PIECES);
    size_t left = socket->stream.out.length;
    socket->is_blocked = left > 0;
    stream_watch(self, socket);

    if (socket->state == SOCKET_OPEN) {
        if (error != 0 || (left < before && socket->stream.wants_drained))
            stream_notice(self, socket, error);
    } else if (error != 0 || (left == 0 && socket->has_ended)) {
        stream_release(self, socket);
    } else if (left == 0) {
        // Closing with input unread would reset the peer, which could then lose the last reply.
        shutdown(socket->fd, SHUT_WR);
    } else if (left < before) {
        stream_await_close(self, socket);
    }
}

static void stream_read(struct socket_transport *self, struct socket_stream *socket, size_t room)
{
    struct stream_handler *handler = self->transport.handler;
    char *at = self->input + self->input_used;
    ssize_t length = recv(socket->fd, at, room, 0);
    if (length < 0) {
        if (errno != EAGAIN)
            stream_fail(self, socket, errno);
    } else if (length == 0) {
        socket->has_ended = true;
        stream_watch(self, socket);
        if (socket->state == SOCKET_OPEN)
            STREAM_CALL(handler, ended, &socket->stream);
        else if (socket->stream.out.length == 0)
            stream_release(self, socket);
    } else if (socket->state == SOCKET_OPEN) {
        self->input_used += (size_t)length;
        STREAM_CALL(handler, received, &socket->stream, (struct bytes){at, (size_t)length});
    }
}

static void stream_on_event(struct socket_transport *self, struct socket_stream *socket,
                            uint32_t events, size_t room)
{
    if (socket->state == SOCKET_UNUSED)
        return;
    bool can_read = (events & socket->watched & EPOLLIN) != 0;
    if (!can_read && (events & (EPOLLERR | EPOLLHUP)) != 0) {
        int error = socket->error;
        if (error == 0)
            getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
        stream_fail(self, socket, error != 0 ? error : ECONNRESET);
    } else if (socket->state == SOCKET_CONNECTING) {
        socket->state = SOCKET_OPEN;
        stream_schedule(self, socket);
        STREAM_CALL(self->transport.handler, opened, &socket->stream);
    } else {
        if ((events & EPOLLOUT) != 0) {
            socket->is_blocked = false;
            stream_schedule(self, socket);
        }
        if (can_read && room > 0)
            stream_read(self, socket, room);
    }
}

static void adopt(struct socket_transport *self, int fd)
{
    struct socket_stream *socket = stream_take(self, fd, SOCKET_OPEN);
    if (socket != NULL)
        STREAM_CALL(self->transport.handler, opened, &socket->stream);
}

static void adopt_arrivals(struct socket_transport *self)
{
    int fds[BURST];
    ssize_t length = read(self->arrivals[0], fds, sizeof(fds));
    for (ssize_t i = 0; i < length / (ssize_t)sizeof(int); i++)
        adopt(self, fds[i]);
}

static void accept_burst(struct socket_transport *self)
{
    for (unsigned i = 0; i < BURST; i++) {
        int fd = accept4(self->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return;
        struct socket_transport *lightest = self;
        for (unsigned core = 0; core < self->sibling_count; core++) {
            if (self->siblings[core].load < lightest->load)
                lightest = &self->siblings[core];
        }
        bool has_room = lightest->load++ < lightest->capacity;
        if (has_room && lightest == self) {
            adopt(self, fd);
        } else if (!has_room || write(lightest->arrivals[1], &fd, sizeof(fd)) < 0) {
            close(fd);
            lightest->load--;
            counter_add(&self->refused, 1);
        }
    }
}

static bool deliver_notices(struct socket_transport *self)
{
    bool had_any = !TAILQ_EMPTY(&self->noticed);
    // A callback that connects can add a notice, which waits for the next poll.
    unsigned count = 0;
    struct socket_stream *socket;
    TAILQ_FOREACH (socket, &self->noticed, link)
        count++;
    while (count-- > 0 && (socket = TAILQ_FIRST(&self->noticed)) != NULL) {
        stream_unlist(self, socket);
        if (socket->error != 0)
            stream_fail(self, socket, socket->error);
        else if (socket->stream.wants_drained)
            STREAM_CALL(self->transport.handler, drained, &socket->stream);
    }
    return had_any;
}

static bool socket_poll(struct transport *transport, uint64_t now_ns)
{
    struct socket_transport *self = transport_of(transport);
    self->now_ns = now_ns;
    for (struct socket_stream *late;
         (late = TAILQ_FIRST(&self->closing)) != NULL && late->close_by_ns <= now_ns;) {
        if (late->stream.out.length > 0)
            stream_reset(self, late);
        else
            stream_release(self, late);
    }
    bool had_notices = deliver_notices(self);

    struct epoll_event events[BURST];
    int count = epoll_wait(self->epoll_fd, events, BURST, 0);
    for (int i = 0; i < count; i++) {
        void *tag = events[i].data.ptr;
        size_t fair_share = (SOCKET_INPUT_SIZE - self->input_used) / (size_t)(count - i);
        if (tag == &self->listen_fd)
            accept_burst(self);
        else if (tag == self->arrivals)
            adopt_arrivals(self);
        else
            stream_on_event(self, tag, events[i].events, MIN(fair_share, MAX_READ));
    }
    return count > 0 || had_notices;
}

static void socket_flush(struct transport *transport, uint64_t now_ns)
{
    struct socket_transport *self = transport_of(transport);
    self->now_ns = now_ns;
    struct socket_stream *socket;
    while ((socket = TAILQ_FIRST(&self->sending)) != NULL) {
        TAILQ_REMOVE(&self->sending, socket, send_link);
        socket->is_sending = false;
        stream_transmit(self, socket);
    }
    while ((socket = TAILQ_FIRST(&self->released)) != NULL) {
        TAILQ_REMOVE(&self->released, socket, link);
        TAILQ_INSERT_HEAD(&self->unused, socket, link);
    }
    self->input_used = 0;
}

static void socket_wait(struct transport *transport, uint64_t idle_ns, uint64_t limit_ns)
{
    (void)idle_ns;
    struct socket_transport *self = transport_of(transport);
    if (!TAILQ_EMPTY(&self->noticed) || !TAILQ_EMPTY(&self->sending))
        return;
    if (!TAILQ_EMPTY(&self->closing))
        limit_ns = sleep_limit(limit_ns, TAILQ_FIRST(&self->closing)->close_by_ns);
    sleeper_sleep(&self->sleeper, self->epoll_fd, limit_ns);
}

static void socket_wake(struct transport *transport)
{
    sleeper_wake(&transport_of(transport)->sleeper);
}

static struct stream *socket_connect(struct transport *transport, const union endpoint *peer,
                                     void *owner)
{
    struct socket_transport *self = transport_of(transport);
    int fd = socket(peer->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    socket_tune(fd);
    int error = connect(fd, &peer->any, endpoint_size(peer)) == 0 ? 0 : errno;
    self->load++;
    struct socket_stream *socket = stream_take(self, fd, SOCKET_CONNECTING);
    if (socket == NULL) {
        errno = ENOBUFS;
        return NULL;
    }
    if (error != 0 && error != EINPROGRESS)
        stream_notice(self, socket, error);
    socket->stream.owner = owner;
    return &socket->stream;
}

static void socket_send(struct transport *transport, struct stream *stream)
{
    stream_schedule(transport_of(transport), socket_of(stream));
}

static void socket_pause(struct transport *transport, struct stream *stream, bool paused)
{
    socket_of(stream)->is_paused = paused;
    stream_watch(transport_of(transport), socket_of(stream));
}

static void socket_close(struct transport *transport, struct stream *stream)
{
    struct socket_transport *self = transport_of(transport);
    struct socket_stream *socket = socket_of(stream);
    if (socket->state == SOCKET_CONNECTING && stream->out.length == 0) {
        stream_release(self, socket);
        return;
    }
    stream_await_close(self, socket);
    socket_pause(transport, stream, false);
    stream_schedule(self, socket);
}

static void socket_abort(struct transport *transport, struct stream *stream)
{
    stream_reset(transport_of(transport), socket_of(stream));
}

static void socket_endpoints(struct transport *transport, const struct stream *stream,
                             union endpoint *local, union endpoint *peer)
{
    (void)transport;
    // A stream that has been reset has no peer left to name.
    *local = *peer = (union endpoint){.v4.sin_family = AF_INET};
    getsockname(socket_of(stream)->fd, &local->any, &(socklen_t){sizeof(*local)});
    getpeername(socket_of(stream)->fd, &peer->any, &(socklen_t){sizeof(*peer)});
}

static void socket_counters(struct transport *transport, counter_visitor *visit, void *context)
{
    struct socket_transport *self = transport_of(transport);
    visit(context, "tcp_connections", self->load);
    visit(context, "sockets_refused", counter_read(&self->refused));
}

static const struct transport_ops socket_ops = {
    .name = "sockets",
    .poll = socket_poll,
    .flush = socket_flush,
    .wait = socket_wait,
    .wake = socket_wake,
    .connect = socket_connect,
    .send = socket_send,
    .pause = socket_pause,
    .close = socket_close,
    .abort = socket_abort,
    .endpoints = socket_endpoints,
    .counters = socket_counters,
};

bool socket_transport_init(struct socket_transport *self)
{
    self->transport.ops = &socket_ops;
    self->now_ns = clock_monotonic_ns();
    TAILQ_INIT(&self->unused);
    TAILQ_INIT(&self->released);
    TAILQ_INIT(&self->closing);
    TAILQ_INIT(&self->noticed);
    TAILQ_INIT(&self->sending);
    for (size_t i = 0; i < self->capacity; i++)
        TAILQ_INSERT_TAIL(&self->unused, &self->streams[i], link);

    self->arrivals[0] = self->arrivals[1] = self->epoll_fd = -1;
    return sleeper_init(&self->sleeper) && (self->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
           pipe2(self->arrivals, O_NONBLOCK | O_CLOEXEC) == 0 &&
           epoll_set(self, EPOLL_CTL_ADD, self->arrivals[0], EPOLLIN, self->arrivals) &&
           (self->listen_fd < 0 ||
            epoll_set(self, EPOLL_CTL_ADD, self->listen_fd, EPOLLIN, &self->listen_fd));
}

void socket_transport_destroy(struct socket_transport *self)
{
    for (size_t i = 0; i < self->capacity; i++) {
        if (self->streams[i].state != SOCKET_UNUSED)
            stream_release(self, &self->streams[i]);
    }
    for (int fd; read(self->arrivals[0], &fd, sizeof(fd)) == sizeof(fd);)
        close(fd);
    close(self->arrivals[0]);
    close(self->arrivals[1]);
    close(self->epoll_fd);
    sleeper_destroy(&self->sleeper);
}
