#include "engine/buffers.h"

#include "commands/long_reply.h"
#include "commands/queueing.h"
#include "engine/handover.h"

bool buffers_allow(struct core *core, struct client *client, size_t bytes)
{
    if (bytes <= BUFFER_SMALL_TRANSFER || !buffer_supply_is_crowded(&core->buffers))
        return true;
    if (core->favoured == NULL)
        core->favoured = client;
    return core->favoured == client;
}

bool buffers_fill(struct core *core, size_t bytes)
{
    if (buffer_supply_has(&core->buffers, bytes))
        return true;
    stores_hold(core, core_home(core));
    return buffer_supply_fill(&core->buffers, bytes, core->server->settings->evict);
}

bool buffers_append(struct core *core, struct byte_queue *queue, struct bytes bytes)
{
    return byte_queue_append(queue, bytes) ||
           (buffers_fill(core, bytes.length) && byte_queue_append(queue, bytes));
}

bool buffers_can_grow(struct core *core, size_t length)
{
    return length <= BUFFER_SMALL_TRANSFER || buffers_fill(core, BUFFER_BURST);
}

size_t client_buffered_bytes(const struct client *client)
{
    return client->input.length + client->kept.length + client->stream->out.length +
           transaction_bytes(&client->session.transaction) + long_reply_bytes(&client->session);
}

struct client *buffers_largest_holder(struct core *core)
{
    struct client *largest = NULL;
    size_t most = 0;
    for (size_t i = 0; i < core->clients_ever_used; i++) {
        struct client *client = core_client(core, i);
        if (client->state != CLIENT_FREE && client->state != CLIENT_RUNNING &&
            client_buffered_bytes(client) > most) {
            largest = client;
            most = client_buffered_bytes(client);
        }
    }
    return largest;
}

struct client *buffers_over_share(struct core *core)
{
    if (!buffer_supply_is_crowded(&core->buffers) || core->server->tenants.numbers_used == 1)
        return NULL;
    struct holding {
        size_t total;
        struct client *largest;
    } *holdings = memset(core->scratch, 0, TENANT_MAX_COUNT * sizeof(*holdings));
    for (size_t i = 0; i < core->clients_ever_used; i++) {
        struct client *client = core_client(core, i);
        if (client->state == CLIENT_FREE || client->session.is_exempt)
            continue;
        struct holding *holding = &holdings[client->session.tenant];
        holding->total += client_buffered_bytes(client);
        if (holding->largest == NULL ||
            client_buffered_bytes(client) > client_buffered_bytes(holding->largest))
            holding->largest = client;
    }
    size_t share = core->buffers.crowded_pages * CHUNK_PAGE_SIZE;
    for (const struct holding *holding = holdings + 1; holding < holdings + TENANT_MAX_COUNT;
         holding++) {
        if (holding->total > share &&
            holding->total - client_buffered_bytes(holding->largest) > share)
            return holding->largest;
    }
    return NULL;
}
