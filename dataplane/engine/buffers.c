#include "engine/buffers.h"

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
    stores_hold(core, core_home(core));
    return buffer_supply_fill(&core->buffers, bytes, core->server->settings->evict);
}

bool buffers_append(struct core *core, struct byte_queue *queue, struct bytes bytes)
{
    return byte_queue_append(queue, bytes) ||
           (buffers_fill(core, bytes.length) && byte_queue_append(queue, bytes));
}

size_t client_buffered_bytes(const struct client *client)
{
    const struct transaction *transaction = &client->session.transaction;
    return client->input.length + client->stream->out.length + transaction->queued.length +
           transaction->watches.length;
}
