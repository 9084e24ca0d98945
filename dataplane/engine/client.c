#include "engine/client.h"

#include <errno.h>
#include <sys/param.h>

#include "commands/long_reply.h"
#include "commands/queueing.h"
#include "engine/buffers.h"
#include "engine/gather.h"
#include "engine/handover.h"
#include "engine/observe.h"
#include "engine/throttle.h"

// Input stops at this much while whole requests are waiting to run, so that it stays in the cache.
#define BACKLOG_LIMIT ((size_t)256 << 10)
#define DELAYED_BACKLOG_LIMIT ((size_t)16 << 10)
#define STALL_LIMIT_MS 5000
#define INSPECTED_PER_TICK 512
#define INSPECTED_FOR_ROOM 256

static struct core *core_of(struct stream_handler *handler)
{
    return CONTAINER_OF(handler, struct core, handler);
}

static struct client_queue *queue_for(struct core *core, const struct client *client,
                                      enum client_state state)
{
    if (UNLIKELY(state >= CLIENT_THROTTLED))
        return state == CLIENT_THROTTLED ? throttle_line(core, client) : &core->throttles.checking;
    return state == CLIENT_READY     ? &core->ready
           : state == CLIENT_WAITING ? &core->waiting
           : state == CLIENT_FREE    ? &core->unused
                                     : NULL;
}

void client_set_state(struct core *core, struct client *client, enum client_state state)
{
    struct client_queue *from = queue_for(core, client, client->state);
    struct client_queue *to = queue_for(core, client, state);
    if (from != NULL)
        TAILQ_REMOVE(from, client, queue);
    if (to != NULL)
        TAILQ_INSERT_TAIL(to, client, queue);
    client->state = state;
}

void client_start_session(struct core *core, struct client *client)
{
    struct byte_queue empty = {.pool = &core->buffers.pool};
    client->session = (struct session){
        .protocol = 2,
        .authenticated = core->server->tenants.is_default_open,
        .is_datagram = client == &core->datagram_client,
        .transaction = {.queued = empty, .watches = empty},
        .created_ms = core->now_ms,
    };
    counter_set(&client->session.active_ms, core->now_ms);
}

static void forget(struct core *core, struct client *client)
{
    observe_catch_up(core);
    if (core->role != NULL && core->role->ops->forget != NULL)
        core->role->ops->forget(core->role, client);
    stores_hold(core, core_home(core) | client->session.transaction.stores |
                          client->session.paused_stores);
    session_end_pause(&client->session);
    transaction_reset(core->server, &client->session);
    client_set_state(core, client, CLIENT_FREE);
    session_leave_tenant(core->server, &client->session);
    LIST_REMOVE(&client->session, peers);
    labels_drop(&core->shared->labels, &client->session.labels);
    stores_release(core);
    byte_queue_clear(&client->input);
    byte_queue_clear(&client->kept);
    if (core->favoured == client)
        core->favoured = NULL;
    atomic_fetch_sub(&core->server->session_count, 1);
}

static void close_client(struct core *core, struct client *client)
{
    struct stream *stream = client->stream;
    if (client->heir == NULL)
        core->transport->ops->close(core->transport, stream);
    forget(core, client);
    if (client->heir != NULL) {
        stream->handler = client->heir;
        stream->owner = client->heir_owner;
        client->heir->opened(client->heir, stream);
    }
}

static void abort_client(struct core *core, struct client *client)
{
    if (client->heir != NULL) {
        client->stream->owner = client->heir_owner;
        client->heir->failed(client->heir, client->stream, ECONNABORTED);
    }
    core->transport->ops->abort(core->transport, client->stream);
    forget(core, client);
}

static void evict_client(struct core *core, struct client *client)
{
    counter_add(&core->shared->statistics.evicted_clients, 1);
    abort_client(core, client);
}

static void refuse(struct core *core, struct stream *stream)
{
    atomic_fetch_sub(&core->server->session_count, 1);
    counter_add(&core->shared->statistics.rejected_connections, 1);
    byte_queue_append(&stream->out, BYTES("-" ERROR_MAX_CLIENTS "\r\n"));
    core->transport->ops->send(core->transport, stream);
    core->transport->ops->close(core->transport, stream);
}

// Connections that have not logged in count against no tenant's limit, so they must not be able to
// keep others out. The oldest of a sample goes, which spares one that is about to log in.
static void evict_stranger(struct core *core)
{
    struct client *oldest = NULL;
    for (size_t left = MIN(core->clients_ever_used, INSPECTED_FOR_ROOM); left > 0; left--) {
        struct client *client = core_client(core, core->next_sampled++ % core->clients_ever_used);
        if (client->state != CLIENT_FREE && !client->session.authenticated &&
            (oldest == NULL || client->session.id < oldest->session.id))
            oldest = client;
    }
    if (oldest != NULL)
        evict_client(core, oldest);
    stores_release(core);
}

static bool has_place(const struct core *core)
{
    return !TAILQ_EMPTY(&core->unused) || core->clients_ever_used < core->client_room;
}

static void on_opened(struct stream_handler *handler, struct stream *stream)
{
    struct core *core = core_of(handler);
    struct byte_queue empty = {.pool = &core->buffers.pool};
    stream->out = empty;
    core->needs_provision = true;
    uint64_t most = core->server->settings->max_clients;
    if (core->server->session_count >= most || !has_place(core))
        evict_stranger(core);
    if (atomic_fetch_add(&core->server->session_count, 1) >= most || !has_place(core)) {
        refuse(core, stream);
        return;
    }
    struct client *client = TAILQ_LAST(&core->unused, client_queue);
    if (client != NULL)
        TAILQ_REMOVE(&core->unused, client, queue);
    uint32_t number = client != NULL ? client->number : core->clients_ever_used++;
    client = core_client(core, number);
    *client = (struct client){
        .stream = stream, .state = CLIENT_IDLE, .number = number, .input = empty, .kept = empty};
    stream->owner = client;
    if (core->guards)
        core->role->ops->open(core->role, client);

    struct session *session = &client->session;
    client_start_session(core, client);
    session->may_pause = true;
    session->id = atomic_fetch_add(&core->server->last_session_id, 1) + 1;
    struct labels labels = no_labels;
    core->transport->ops->endpoints(core->transport, stream, &labels.local, &session->peer);
    observe_connection(core, session);
    stores_hold(core, core_home(core));
    // Read again, now that whoever shuts the default user out will find this session.
    session->authenticated = core->server->tenants.is_default_open;
    labels_change(&core->shared->labels, &session->labels, &labels);
    LIST_INSERT_HEAD(&core->shared->sessions, session, peers);
    stores_release(core);
    counter_add(&core->shared->statistics.total_connections_received, 1);
}

// The client that holds the most buffers loses its request if that frees them, and else is reset.
// This one is only marked.
static void make_way(struct core *core, struct client *client)
{
    struct client *largest = buffers_largest_holder(core);
    if (largest == NULL || client_buffered_bytes(largest) <= client_buffered_bytes(client))
        largest = client;
    if (largest->state != CLIENT_RUNNING && gather_shed(largest)) {
        if (largest->state == CLIENT_IDLE)
            client_set_state(core, largest, CLIENT_READY);
    } else if (largest == client) {
        client->broken = true;
    } else {
        evict_client(core, largest);
    }
}

void client_append(struct core *core, struct client *client, struct byte_queue *queue,
                   struct bytes bytes)
{
    while (!client->broken && !byte_queue_append(queue, bytes)) {
        if (queue->pool == &core->no_chunks)
            client->broken = true;
        else if (!buffers_fill(core, bytes.length))
            make_way(core, client);
    }
}

void client_starve(struct core *core, struct client *client)
{
    core->starved = true;
    if (client->starved_since_ms == 0)
        client->starved_since_ms = core->now_ms;
    else if (core->now_ms - client->starved_since_ms > STALL_LIMIT_MS)
        make_way(core, client);
}

void client_keep_input(struct core *core, struct client *client)
{
    if (client->borrowed.length > 0)
        client_append(core, client, &client->input, client->borrowed);
    client->borrowed.length = 0;
}

void client_consume(struct client *client, size_t length)
{
    if (LIKELY(client->borrowed.length > 0))
        client->borrowed = bytes_after(client->borrowed, length);
    else
        byte_queue_drop(&client->input, length);
}

void client_restart_scan(struct client *client)
{
    client->scanner = (struct request_scanner){0};
    client->scan_is_done = false;
}

// Some clients send a whole pipeline before they read, so input goes on while replies are stuck.
static bool may_take_input(struct core *core, struct client *client)
{
    size_t length = client->input.length;
    if (client->state >= CLIENT_THROTTLED)
        return length < DELAYED_BACKLOG_LIMIT;
    if (client->state == CLIENT_READY && client->scanner.scanned == 0)
        return length < BACKLOG_LIMIT;
    if (length > core->server->settings->max_request || !buffers_allow(core, client, length))
        return false;
    // A request that outgrows the buffers is refused when its turn comes.
    return client->state == CLIENT_READY || client->state == CLIENT_IDLE ||
           buffers_can_grow(core, length);
}

static void regulate_input(struct core *core, struct client *client)
{
    bool paused = !may_take_input(core, client);
    if (paused != client->paused)
        core->transport->ops->pause(core->transport, client->stream, paused);
    client->paused = paused;
    if (paused && client->state == CLIENT_IDLE)
        client_set_state(core, client, CLIENT_WAITING);
}

static bool is_blocked(const struct core *core, const struct client *client)
{
    return client_is_backed_up(core, client) || client->held ||
           (client->session.closing && client->awaits);
}

static NEVER_INLINE void receive_behind(struct core *core, struct client *client,
                                        struct bytes bytes)
{
    client_keep_input(core, client);
    client_append(core, client, &client->input, bytes);
    if (client->broken) {
        evict_client(core, client);
    } else {
        if (client->state == CLIENT_IDLE ||
            (client->state == CLIENT_BLOCKED && !is_blocked(core, client)))
            client_set_state(core, client, CLIENT_READY);
        regulate_input(core, client);
    }
    stores_release(core);
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    struct core *core = core_of(handler);
    struct client *client = stream->owner;
    counter_add(&core->shared->statistics.total_net_input_bytes, bytes.length);
    counter_set(&client->session.active_ms, core->now_ms);
    if (LIKELY(client->state == CLIENT_IDLE && client->input.length == 0)) {
        client->borrowed = bytes;
        client_set_state(core, client, CLIENT_READY);
    } else {
        receive_behind(core, client, bytes);
    }
}

static bool has_large_transfer(const struct client *client)
{
    return client->scanner.scanned > BUFFER_SMALL_TRANSFER ||
           client->stream->out.length + long_reply_bytes(&client->session) > BUFFER_SMALL_TRANSFER;
}

static bool has_unread_input(const struct client *client)
{
    size_t scanned = client->discarding || client->scan_is_done ? 0 : client->scanner.scanned;
    return client->borrowed.length + client->input.length > scanned || client->owes_refusal;
}

static NEVER_INLINE void settle_slowly(struct core *core, struct client *client,
                                       bool waits_for_buffers)
{
    struct stream *stream = client->stream;
    enum client_state state = waits_for_buffers          ? CLIENT_WAITING
                              : is_blocked(core, client) ? CLIENT_BLOCKED
                              : has_unread_input(client) ? CLIENT_READY
                                                         : CLIENT_IDLE;
    if (state == CLIENT_READY) {
        state = client->is_throttled                  ? CLIENT_THROTTLED
                : client->session.awaited_tenant != 0 ? CLIENT_CHECKING
                                                      : CLIENT_READY;
    } else {
        client->is_throttled = false;
        client->session.awaited_tenant = 0;
    }
    if (state != CLIENT_READY && (!client->session.closing || client->awaits))
        client_keep_input(core, client);
    if (client->broken) {
        evict_client(core, client);
    } else if (!client->awaits &&
               (client->session.closing || (state == CLIENT_IDLE && client->ended))) {
        close_client(core, client);
    } else {
        if (core->favoured == client && !has_large_transfer(client))
            core->favoured = NULL;
        client_set_state(core, client, state);
        regulate_input(core, client);
        stream->wants_drained = state == CLIENT_BLOCKED || core->favoured == client;
    }
}

void client_settle(struct core *core, struct client *client, bool waits_for_buffers)
{
    if (LIKELY(client->borrowed.length + client->input.length == 0 &&
               !(client->paused | client->ended | client->broken | client->session.closing |
                 client->held | client->owes_refusal) &&
               client->stream->out.length < CLIENT_OUTPUT_LIMIT && core->favoured != client))
        client->state = CLIENT_IDLE;
    else
        settle_slowly(core, client, waits_for_buffers);
}

static void on_drained(struct stream_handler *handler, struct stream *stream)
{
    struct core *core = core_of(handler);
    struct client *client = stream->owner;
    counter_set(&client->session.active_ms, core->now_ms);
    if (!client_is_backed_up(core, client)) {
        settle_slowly(core, client, client->state == CLIENT_WAITING);
        stores_release(core);
    }
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    struct client *client = stream->owner;
    client->ended = true;
    if (client->state == CLIENT_IDLE && !client->awaits)
        close_client(core_of(handler), client);
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    (void)error;
    forget(core_of(handler), stream->owner);
}

void clients_init(struct core *core)
{
    TAILQ_INIT(&core->ready);
    TAILQ_INIT(&core->waiting);
    TAILQ_INIT(&core->unused);
    core->handler.opened = on_opened;
    core->handler.received = on_received;
    core->handler.drained = on_drained;
    core->handler.ended = on_ended;
    core->handler.failed = on_failed;
}

bool clients_wake_waiting(struct core *core)
{
    struct client *client = TAILQ_FIRST(&core->waiting);
    if (LIKELY(client == NULL) || core->starved)
        return false;
    if (core->favoured != NULL && core->favoured->state == CLIENT_WAITING)
        client = core->favoured;
    if (!buffers_allow(core, client, SIZE_MAX))
        return false;
    client_set_state(core, client, CLIENT_READY);
    return true;
}

void clients_keep_input(struct core *core)
{
    // A client that breaks here is reset when its turn comes.
    struct client *client;
    TAILQ_FOREACH (client, &core->ready, queue)
        client_keep_input(core, client);
    stores_release(core);
}

static void inspect(struct core *core, struct client *client)
{
    int64_t idle_ms = core->now_ms - (int64_t)counter_read(&client->session.active_ms);
    int64_t timeout = core->server->settings->timeout;
    bool is_wanted = !TAILQ_EMPTY(&core->waiting) && client->state != CLIENT_WAITING;
    stores_hold(core, core_home(core));
    client->session.queued_commands = client->session.transaction.count;
    client->session.input_bytes = MIN(client->input.length, UINT32_MAX);
    client->session.output_bytes = MIN(client->stream->out.length, UINT32_MAX);
    // Closing a proxy's link could cross a write, whose outcome would then be unknown.
    bool may_time_out = timeout > 0 && !client->awaits && client->session.peer_kind == PEER_NONE;
    if (client->session.killed || (may_time_out && idle_ms / 1000 >= timeout))
        close_client(core, client);
    else if (client->state >= CLIENT_WAITING)
        counter_set(&client->session.active_ms, core->now_ms);
    else if (is_wanted && idle_ms > STALL_LIMIT_MS && has_large_transfer(client))
        evict_client(core, client);
    else if (client->paused)
        regulate_input(core, client);
}

void clients_inspect(struct core *core)
{
    bool all = core->shared->has_killed && atomic_exchange(&core->shared->has_killed, false);
    for (size_t left = MIN(core->clients_ever_used, all ? SIZE_MAX : INSPECTED_PER_TICK); left > 0;
         left--) {
        struct client *client = core_client(core, core->next_inspected++ % core->clients_ever_used);
        if (client->state != CLIENT_FREE)
            inspect(core, client);
    }
    // Past this, small transfers are living on their margin.
    const struct buffer_supply *buffers = &core->buffers;
    for (struct client *largest; buffers->pool.used_page_count > buffers->max_pages * 9 / 8 &&
                                 (largest = buffers_largest_holder(core)) != NULL;)
        evict_client(core, largest);
    for (struct client *greedy; (greedy = buffers_over_share(core)) != NULL;)
        evict_client(core, greedy);
}

void clients_abort_all(struct core *core)
{
    for (size_t i = 0; i < core->clients_ever_used; i++) {
        if (core_client(core, i)->state != CLIENT_FREE)
            abort_client(core, core_client(core, i));
    }
}
