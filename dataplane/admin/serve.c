// Connections to the admin socket. Each is either reading one request or sending one reply, and
// none is waited for. One that stops halfway loses its connection when others need its memory.
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "admin/ops.h"
#include "admin/supervisor.h"
#include "base/clock.h"
#include "drivers/driver.h"

#define MAX_PEERS 32
#define MB ((size_t)1 << 20)
// For the tree of one request and one reply.
#define JSON_MEMORY MB
#define PAUSE_MS 100
#define TEND_MS 500

struct peer {
    int socket;         // -1 for a free place
    uint64_t last_turn; // in which it made progress
    struct message_reader reader;
    char *reply[2]; // the head and the attachment
    struct bytes unsent[2];
    size_t held; // bytes of buffers
};

struct service {
    struct admin *admin;
    size_t budget; // for all buffers
    uint64_t turn;
    uint64_t tend_at_ns;
    struct peer peers[MAX_PEERS];
};

size_t admin_memory(const struct settings *settings)
{
    return JSON_MEMORY + MIN(MAX(settings->memory / 64, 3 * MB / 2), MESSAGE_MAX_ATTACHMENT + MB);
}

static void peer_release(struct peer *peer)
{
    message_reader_reset(&peer->reader);
    free(peer->reply[0]);
    free(peer->reply[1]);
    *peer = (struct peer){.socket = peer->socket, .last_turn = peer->last_turn};
}

static void peer_close(struct peer *peer)
{
    peer_release(peer);
    if (peer->socket >= 0)
        close(peer->socket);
    *peer = (struct peer){.socket = -1};
}

// Counts `size` bytes to the peer, and closes those that have been still the longest to make room.
static void peer_hold(struct service *service, struct peer *peer, size_t size)
{
    peer->held = size;
    for (;;) {
        size_t total = 0;
        struct peer *stillest = NULL;
        for (struct peer *other = service->peers; other < service->peers + MAX_PEERS; other++) {
            total += other->held;
            if (other != peer && other->held > 0 &&
                (stillest == NULL || other->last_turn < stillest->last_turn))
                stillest = other;
        }
        if (total <= service->budget || stillest == NULL)
            return;
        peer_close(stillest);
    }
}

static void peer_send(struct peer *peer)
{
    for (size_t i = 0; i < COUNT_OF(peer->unsent); i++) {
        struct bytes *unsent = &peer->unsent[i];
        while (unsent->length > 0) {
            ssize_t sent = send(peer->socket, unsent->data, unsent->length, MSG_NOSIGNAL);
            if (sent < 0 && errno != EAGAIN)
                peer_close(peer);
            if (sent < 0)
                return;
            *unsent = bytes_after(*unsent, (size_t)sent);
        }
    }
    peer_release(peer);
}

// Takes the call's reply and attachment.
static void peer_reply(struct service *service, struct peer *peer, struct admin_call *call, bool ok)
{
    peer_release(peer);
    size_t size = 0;
    struct message reply = {call->reply, {call->attachment, call->attachment_size}};
    char *head = ok ? message_write_head(&reply, &size, &call->failure) : NULL;
    if (head == NULL) {
        reply = (struct message){.body = message_failure(call->failure.text)};
        head = message_write_head(&reply, &size, &call->failure);
        json_decref(reply.body);
    }
    json_decref(call->reply);
    peer->reply[0] = head;
    peer->reply[1] = call->attachment;
    peer->unsent[0] = (struct bytes){head, size};
    peer->unsent[1] = reply.attachment;
    peer_hold(service, peer, size + call->attachment_size);
    peer_send(peer);
}

static bool peer_admit(struct service *service, struct peer *peer, struct failure *failure)
{
    struct message_sizes sizes = peer->reader.sizes;
    if (sizes.json > ADMIN_MAX_JSON || sizes.json + sizes.attachment > service->budget)
        return fail_with(failure, "a request of %zu bytes is too large for this node",
                         sizes.json + sizes.attachment);
    peer_hold(service, peer, sizes.json + sizes.attachment);
    return true;
}

static void peer_receive(struct service *service, struct peer *peer)
{
    struct admin_call call = {.admin = service->admin};
    enum message_progress progress = MESSAGE_PARTIAL;
    while (progress == MESSAGE_PARTIAL) {
        size_t room;
        char *space = message_reader_space(&peer->reader, &room);
        ssize_t count = recv(peer->socket, space, room, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            peer_close(peer);
        if (count <= 0)
            return;
        progress =
            message_reader_advance(&peer->reader, (size_t)count, &call.request, &call.failure);
        if (progress == MESSAGE_PARTIAL && peer->reader.received == MESSAGE_HEADER_SIZE &&
            !peer_admit(service, peer, &call.failure))
            progress = MESSAGE_INVALID;
    }
    if (progress == MESSAGE_INVALID) {
        peer_reply(service, peer, &call, false);
        peer_close(peer);
        return;
    }
    call.reply = json_object();
    call.attachment_room = service->budget - peer->held;
    bool ok = admin_dispatch(&call);
    json_decref(call.request.body);
    peer_reply(service, peer, &call, ok);
}

// With no place free, the peer that has been still the longest gives up its own. One that has never
// asked anything goes first, so idle connections cannot push the daemon out.
static bool service_accept(struct service *service)
{
    int socket = accept4(service->admin->listener.socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return false;
    struct peer *place = service->peers;
    for (struct peer *peer = place; peer < service->peers + MAX_PEERS; peer++) {
        if (place->socket >= 0 && (peer->socket < 0 || peer->last_turn < place->last_turn))
            place = peer;
    }
    peer_close(place);
    place->socket = socket;
    return true;
}

static bool service_tend(struct service *service, struct failure *failure)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns < service->tend_at_ns)
        return true;
    service->tend_at_ns = now_ns + TEND_MS * NS_PER_MS;
    supervisor_reassure(service->admin->engine);
    struct driver *driver = service->admin->driver;
    return driver->tend == NULL || driver->tend(driver, failure);
}

bool admin_serve(struct admin *admin, const sigset_t *stop_signals, struct failure *failure)
{
    // Left to itself, malloc would keep the largest buffer that it ever gave out.
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    struct service service = {admin, admin_memory(admin->settings) - JSON_MEMORY, .turn = 1};
    for (size_t i = 0; i < MAX_PEERS; i++)
        service.peers[i].socket = -1;
    struct pollfd events[MAX_PEERS + 2];
    struct pollfd *stop = &events[MAX_PEERS];
    struct pollfd *arrival = stop + 1;
    *stop = (struct pollfd){signalfd(-1, stop_signals, SFD_CLOEXEC), POLLIN, 0};
    *arrival = (struct pollfd){admin->is_listening ? admin->listener.socket : -1, POLLIN, 0};
    CHECK(stop->fd >= 0);
    supervisor_ready();

    for (; stop->revents == 0 && service_tend(&service, failure); service.turn++) {
        for (size_t i = 0; i < MAX_PEERS; i++) {
            const struct peer *peer = &service.peers[i];
            events[i] = (struct pollfd){peer->socket, peer->reply[0] ? POLLOUT : POLLIN, 0};
        }
        if (poll(events, COUNT_OF(events), TEND_MS) < 0)
            continue;
        for (size_t i = 0; i < MAX_PEERS; i++) {
            struct peer *peer = &service.peers[i];
            if (events[i].revents == 0 || peer->socket < 0)
                continue;
            peer->last_turn = service.turn;
            if (peer->reply[0] != NULL)
                peer_send(peer);
            else
                peer_receive(&service, peer);
        }
        // Out of descriptors, the socket stays ready.
        if (arrival->revents != 0 && !service_accept(&service))
            poll(stop, 1, PAUSE_MS);
    }
    for (size_t i = 0; i < MAX_PEERS; i++)
        peer_close(&service.peers[i]);
    close(stop->fd);
    return stop->revents != 0;
}
