#include "tests/sim/cluster/clients.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "resp/reply.h"
#include "resp/reply_reader.h"

// Some lists have long elements after their head, so that they are copied in pieces.
#define PADDED_ODDS 8
#define PAD_COUNT 40
#define PAD_LENGTH 1000
#define FILLER_LENGTH 200000
#define FILLER_COUNT 1000
// Longer than any deadline of the proxy's.
#define PATIENCE_NS (30 * NS_PER_SECOND)
// The other clients hang up after this long, and so keep the healthy nodes busy during a fault.
#define PATIENT_CLIENTS 2
#define IMPATIENCE_NS (150 * NS_PER_MS)

static const char padding[FILLER_LENGTH];

struct bytes list_name(unsigned list, char text[LIST_NAME_SIZE])
{
    return (struct bytes){text, snprintf(text, LIST_NAME_SIZE, "{%u}list", list)};
}

static unsigned pad_count(unsigned list)
{
    return list % PADDED_ODDS == 0 ? PAD_COUNT : 0;
}

// Words are parted by spaces. After them come `extra` more, of `length` bytes each.
static PRINTF_LIKE(4) void put_request(struct reply *out, size_t extra, size_t length,
                                       const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    size_t count = 1;
    for (const char *at = text; *at != '\0'; at++)
        count += *at == ' ';
    reply_array(out, count + extra);
    for (char *rest = text; rest != NULL;)
        reply_text(out, strsep(&rest, " "));
    while (extra-- > 0)
        reply_bulk(out, (struct bytes){padding, length});
}

static uint32_t next_id(struct sim_client *client, unsigned list)
{
    struct history *history = client->all->history;
    uint32_t id = history_send(history, list, false);
    history->writes[id].follows = client->last_ids[list];
    client->last_ids[list] = id;
    return id;
}

static void put_operation(struct sim_client *client, struct operation *operation, struct reply *out)
{
    struct history *history = client->all->history;
    unsigned list = operation->list;
    operation->replies_left = 1;
    switch (operation->kind) {
    case OPERATION_READ:
        put_request(out, 0, 0, "lrange {%u}list 0 -1", list);
        break;
    case OPERATION_APPEND:
        put_request(out, 0, 0, "rpushx {%u}list %u", list, operation->id = next_id(client, list));
        break;
    case OPERATION_FAN_OUT:
        put_request(out, 0, 0, "lfanout right 0 %u {%u}list none%u",
                    operation->id = next_id(client, list), list, list);
        break;
    case OPERATION_APPEND_TWO:
        operation->id = next_id(client, list);
        history->writes[next_id(client, list)].partner = operation->id;
        put_request(out, 0, 0, "multi");
        put_request(out, 0, 0, "rpushx {%u}list %u", list, operation->id);
        put_request(out, 0, 0, "rpushx {%u}list %u", list, operation->id + 1);
        put_request(out, 0, 0, "exec");
        operation->replies_left = 4;
        break;
    case OPERATION_MAKE:
        operation->id = history_send(history, list, true);
        put_request(out, 0, 0, "multi");
        put_request(out, pad_count(list), PAD_LENGTH, "lreset {%u}draft -1 -1 %u", list,
                    operation->id);
        put_request(out, 0, 0, "renamenx {%u}draft {%u}list", list, list);
        put_request(out, 0, 0, "exec");
        operation->replies_left = 4;
        break;
    case OPERATION_FILL:
        put_request(out, 1, FILLER_LENGTH, "set filler%u", (unsigned)world_below(FILLER_COUNT));
        break;
    }
}

static enum operation_kind choose_kind(struct clients *clients, unsigned list)
{
    static const enum operation_kind usual[] = {OPERATION_READ,    OPERATION_READ,
                                                OPERATION_APPEND,  OPERATION_APPEND,
                                                OPERATION_FAN_OUT, OPERATION_APPEND_TWO};
    if (clients->only_read)
        return OPERATION_READ;
    if (clients->fills_memory && world_one_in(20))
        return OPERATION_FILL;
    if (clients->is_missing[list] && world_one_in(2)) {
        clients->is_missing[list] = false;
        return OPERATION_MAKE;
    }
    return usual[world_below(COUNT_OF(usual))];
}

static void send_pipeline(struct sim_client *client)
{
    struct clients *clients = client->all;
    struct reply out;
    reply_open(&out, &client->stream->out, 2);
    unsigned list = 0;
    bool is_direct = client->host < NODE_COUNT;
    for (unsigned left = is_direct ? 1 : 1 + world_below(CLIENT_PIPELINE); left > 0; left--) {
        if (client->operation_count == 0 || world_one_in(2))
            list = world_below(LIST_COUNT);
        struct operation *operation = &client->operations[client->operation_count++];
        *operation = (struct operation){is_direct ? OPERATION_READ : choose_kind(clients, list),
                                        list, .sent_ns = world_now_ns()};
        put_operation(client, operation, &out);
    }
    reply_commit(&out);
    CHECK(!out.overflowed);
    clients->transport->ops->send(clients->transport, client->stream);
}

// Takes a line of a marker and a number.
static long take_number(const char **at)
{
    char *end;
    long number = strtol(*at + 1, &end, 10);
    *at = end + 2;
    return number;
}

static void take_list(struct clients *clients, const struct operation *operation, const char *at)
{
    size_t count = 0;
    size_t length = take_number(&at);
    for (size_t i = 0; i < length; i++) {
        long size = take_number(&at);
        if ((size == PAD_LENGTH) != (i > 0 && i <= pad_count(operation->list)))
            world_fail("list %u is not whole, at element %zu", operation->list, i);
        if (size != PAD_LENGTH)
            clients->ids[count++] = strtoul(at, NULL, 10);
        at += size + 2;
    }
    if (length > 0 && length <= pad_count(operation->list))
        world_fail("list %u is not whole: it has %zu elements", operation->list, length);
    history_read(clients->history, operation->list, operation->sent_ns, clients->ids, count);
    clients->is_missing[operation->list] = count == 0;
    clients->has_last_read[operation->list] = true;
    clients->last_lengths[operation->list] = length;
}

static void take_push(struct clients *clients, const struct operation *operation, uint32_t id,
                      long length)
{
    bool tells_position =
        length > 0 && operation->kind != OPERATION_FAN_OUT && operation->kind != OPERATION_MAKE;
    history_answer(clients->history, id, length > 0 ? OUTCOME_DONE : OUTCOME_NO_LIST,
                   tells_position ? length - 1 - pad_count(operation->list) : 0);
    clients->acknowledged_count += length > 0;
}

static void take_error(struct clients *clients, const struct operation *operation, const char *at)
{
    world_trace("list %u, ID %u: %.*s", operation->list, operation->id, (int)strcspn(at, "\r"), at);
    clients->error_count++;
    // A fan-out may have run on one node, and not on another.
    if (operation->id == 0 || operation->kind == OPERATION_FAN_OUT ||
        strncmp(at, "-UNCERTAIN", strlen("-UNCERTAIN")) == 0)
        return;
    for (unsigned i = 0; i <= (operation->kind == OPERATION_APPEND_TWO); i++)
        history_answer(clients->history, operation->id + i, OUTCOME_NOT_RUN, 0);
}

static void take_last_reply(struct clients *clients, const struct operation *operation,
                            const char *at)
{
    if (*at == '-') {
        take_error(clients, operation, at);
    } else if (operation->kind == OPERATION_READ) {
        take_list(clients, operation, at);
    } else if (operation->kind == OPERATION_MAKE) {
        const char *start = "*2\r\n+OK\r\n:";
        if (strncmp(at, start, strlen(start)) == 0)
            take_push(clients, operation, operation->id, at[strlen(start)] == '1');
    } else if (operation->kind == OPERATION_APPEND_TWO) {
        CHECK(take_number(&at) == 2);
        take_push(clients, operation, operation->id, take_number(&at));
        take_push(clients, operation, operation->id + 1, take_number(&at));
    } else if (operation->kind != OPERATION_FILL) {
        take_push(clients, operation, operation->id, take_number(&at));
    }
}

static void on_received(UNUSED struct stream_handler *handler, struct stream *stream,
                        struct bytes bytes)
{
    struct sim_client *client = stream->owner;
    CHECK(client->input_length + bytes.length < CLIENT_INPUT_SIZE);
    memcpy(client->input + client->input_length, bytes.data, bytes.length);
    client->input_length += bytes.length;
    struct bytes rest = {client->input, client->input_length};
    for (struct bytes after = rest; rest.length > 0; rest = after) {
        struct reply_reader reader = {0};
        enum reply_status status = reply_read(&reader, &after);
        if (status == REPLY_INCOMPLETE)
            break;
        if (status == REPLY_MALFORMED || client->operation_count == 0)
            world_fail("a client got a reply that it cannot read, or did not ask for");
        if (--client->operations->replies_left > 0)
            continue;
        if (client->host >= NODE_COUNT || *rest.data != '-')
            take_last_reply(client->all, client->operations, rest.data);
        memmove(client->operations, client->operations + 1,
                --client->operation_count * sizeof(*client->operations));
    }
    memmove(client->input, rest.data, rest.length);
    client->input_length = rest.length;
}

static void on_opened(UNUSED struct stream_handler *handler, struct stream *stream)
{
    ((struct sim_client *)stream->owner)->is_open = true;
}

static void forget_stream(struct sim_client *client)
{
    client->stream = NULL;
    client->is_open = false;
    client->operation_count = 0;
    client->input_length = 0;
    client->next_ns = world_now_ns() + world_between_ms(20, 100);
    memset(client->last_ids, 0, sizeof(client->last_ids));
}

static void on_failed(UNUSED struct stream_handler *handler, struct stream *stream, int error)
{
    struct sim_client *client = stream->owner;
    world_trace("a client's connection fails: %s", strerror(error));
    client->all->error_count++;
    forget_stream(client);
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    struct transport *transport = ((struct clients *)handler)->transport;
    transport->ops->abort(transport, stream);
    on_failed(handler, stream, 0);
}

void clients_start(struct clients *clients, struct wire *wire, struct history *history)
{
    wire_plug(wire, CLIENT_HOST, 1);
    wire->watchful_host = CLIENT_HOST;
    clients->handler = (struct stream_handler){
        .opened = on_opened, .received = on_received, .ended = on_ended, .failed = on_failed};
    clients->transport = &wire->ports[CLIENT_HOST][0].transport;
    clients->transport->handler = &clients->handler;
    clients->history = history;
    chunk_pool_add_pages(&clients->pool, clients->pool_memory, sizeof(clients->pool_memory));
    for (unsigned i = 0; i < CLIENT_COUNT; i++) {
        clients->each[i].all = clients;
        clients->each[i].host = i < NODE_COUNT ? i : NODE_COUNT + i % PROXY_COUNT;
    }
}

void clients_step(struct clients *clients)
{
    struct transport *transport = clients->transport;
    transport->ops->poll(transport, world_now_ns());
    for (unsigned i = 0; i < CLIENT_COUNT; i++) {
        struct sim_client *client = &clients->each[i];
        if (client->operation_count > 0) {
            uint64_t waited_ns = world_now_ns() - client->operations->sent_ns;
            if (waited_ns > PATIENCE_NS)
                world_fail("a request for list %u gets no reply", client->operations->list);
            client->next_ns = world_now_ns() + world_between_ms(0, 20);
            if (waited_ns > IMPATIENCE_NS && i < CLIENT_COUNT - PATIENT_CLIENTS) {
                transport->ops->abort(transport, client->stream);
                forget_stream(client);
            }
        } else if (world_now_ns() < client->next_ns || clients->are_paused) {
            continue;
        } else if (client->stream == NULL) {
            union endpoint server = wire_endpoint(client->host);
            client->stream = transport->ops->connect(transport, &server, client);
            client->stream->out.pool = &clients->pool;
        } else if (client->is_open) {
            send_pipeline(client);
        }
    }
    transport->ops->flush(transport, world_now_ns());
}

bool clients_are_idle(const struct clients *clients)
{
    for (unsigned i = 0; i < CLIENT_COUNT; i++) {
        if (clients->each[i].operation_count > 0)
            return false;
    }
    return true;
}
