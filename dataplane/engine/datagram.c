#include "engine/datagram.h"

#include "commands/queueing.h"
#include "engine/client.h"
#include "engine/gather.h"
#include "engine/handover.h"
#include "engine/observe.h"

#define ID_SIZE 8

static void on_datagram(struct stream_handler *handler, struct bytes payload,
                        const struct datagram_peer *from)
{
    struct core *core = CONTAINER_OF(handler, struct core, handler);
    counter_add(&core->shared->statistics.total_net_input_bytes, payload.length);
    if (payload.length <= ID_SIZE || core->datagram_count == CORE_MAX_DATAGRAMS) {
        counter_add(&core->shared->statistics.ignored_datagrams, 1);
        return;
    }
    struct datagram *datagram = &core->datagrams[core->datagram_count++];
    datagram->payload = payload;
    datagram->peer = *from;
    store_u64(&datagram->address,
              AF_INET | (uint64_t)from->port << 16 | (uint64_t)from->address.s_addr << 32);
}

static void empty_replies(struct core *core)
{
    core->datagram_stream.out = core_fixed_queue(core, (struct chunk *)core->datagram_reply);
}

void datagrams_init(struct core *core)
{
    core->handler.datagram = on_datagram;
    ((struct chunk *)core->datagram_reply)->capacity = CHUNK_PAGE_CAPACITY;
    empty_replies(core);
    core->datagram_client.stream = &core->datagram_stream;
    client_start_session(core, &core->datagram_client);
}

static bool is_reply(struct bytes input)
{
    return strchr("+-:$_%", input.data[0]) != NULL;
}

void datagram_gather(struct core *core)
{
    struct round *round = &core->round;
    struct turn *turn = round_add_turn(round, &core->datagram_client);
    turn->datagram = &core->datagrams[core->datagrams_gathered++];
    turn->client->session.authenticated = core->server->tenants.is_default_open;
    struct bytes input = bytes_after(turn->datagram->payload, ID_SIZE);
    input = bytes_after(input, gather_usual(core, turn, input, turn->first + TURN_MIN_REQUESTS));

    enum request_status status = REQUEST_READY;
    char error[REQUEST_ERROR_SIZE];
    while (input.length > 0 && turn->count < TURN_MIN_REQUESTS) {
        struct parsed_request parsed;
        // To answer another node's reply would start an exchange without end.
        if (UNLIKELY(input.data[0] != '*' && turn->count == 0 && is_reply(input)))
            return;
        status = request_parse(input, true, &round->space, &parsed, error);
        if (UNLIKELY(status != REQUEST_READY))
            break;
        gather_parsed(core, turn, &parsed);
        input = bytes_after(input, parsed.length);
    }
    if (LIKELY(input.length == 0))
        return;

    // None of a bad datagram's commands run.
    round->request_count = turn->first;
    turn->count = 0;
    if (status == REQUEST_READY)
        gather_error(core, turn, REQUEST_ANSWERED, "-ERR a datagram may hold %d commands at most",
                     TURN_MIN_REQUESTS);
    else
        gather_error(core, turn, REQUEST_ANSWERED, "-ERR Protocol error: %s",
                     status == REQUEST_MALFORMED ? error : "the datagram ends inside a command");
}

static void send_reply(struct core *core, const struct datagram *datagram, bool whole)
{
    const struct byte_queue *out = &core->datagram_stream.out;
    struct bytes reply = {out->head->data, out->length};
    size_t capacity;
    char *payload =
        core->transport->ops->datagram_begin(core->transport, &datagram->peer, &capacity);
    if (UNLIKELY(payload == NULL)) {
        counter_add(&core->shared->statistics.unanswered_datagrams, 1);
        return;
    }
    if (UNLIKELY(!whole || ID_SIZE + reply.length > capacity))
        reply = BYTES("-ERR reply does not fit one datagram\r\n");
    memcpy(payload, datagram->payload.data, ID_SIZE);
    memcpy(payload + ID_SIZE, reply.data, reply.length);
    core->transport->ops->datagram_end(core->transport, ID_SIZE + reply.length);
    counter_add(&core->shared->statistics.total_net_output_bytes, ID_SIZE + reply.length);
}

static NEVER_INLINE void renew_session(struct core *core, struct client *client)
{
    observe_catch_up(core);
    stores_hold(core, client->session.transaction.stores);
    transaction_reset(core->server, &client->session);
    session_leave_tenant(core->server, &client->session);
    labels_drop(&core->shared->labels, &client->session.labels);
    client_start_session(core, client);
    client->used_session = false;
    client->broken = false;
}

void datagram_answer(struct core *core, const struct turn *turn, bool whole)
{
    if (LIKELY(core->datagram_stream.out.length > 0 || !whole))
        send_reply(core, turn->datagram, whole);
    else
        counter_add(&core->shared->statistics.ignored_datagrams, 1);
    empty_replies(core);

    struct client *client = &core->datagram_client;
    if (UNLIKELY(client->used_session | client->session.closing | client->broken))
        renew_session(core, client);
}
