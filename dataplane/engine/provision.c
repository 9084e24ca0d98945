#include "engine/provision.h"

#include <sys/param.h>

#include "engine/handover.h"
#include "store/reclaim.h"

#define SPARE_PLACES 512

_Static_assert(sizeof(struct client) <= 544, "an idle connection costs 1 KB at most, in all");

// One for the datagrams' session, and one while a record changes.
static size_t most_labels(size_t clients)
{
    return clients + 2;
}

// A reply holds one until it is acknowledged, and takes a whole page if none is free.
static size_t most_small_chunks(size_t clients)
{
    return MAX(clients / 8, MIN(clients, 2048));
}

size_t provision_limit(size_t clients)
{
    return ARENA_PAGE_SIZE *
           (howmany(clients, CLIENTS_PER_PAGE) +
            howmany(most_labels(clients), ARENA_PAGE_SIZE / sizeof(struct label_record)) +
            howmany(most_small_chunks(clients), ARENA_PAGE_SIZE / CHUNK_SMALL_SIZE));
}

static void *take_page(struct core *core)
{
    struct store *store = core->server->stores[core->index];
    stores_hold(core, core_home(core));
    if (!store_make_room(store, ARENA_PAGE_SIZE, core->server->settings->evict))
        return NULL;
    return arena_give_page(&store->arena);
}

void provision(struct core *core)
{
    size_t clients = core->client_capacity;
    size_t spare = core->server->settings->evict ? SPARE_PLACES : UINT32_MAX;
    struct transport *transport = core->transport;
    struct label_pool *labels = &core->shared->labels;
    struct chunk_pool *chunks = &core->buffers.pool;
    void *page;
    core->needs_provision = false;
    while (core->client_room < MIN(core->clients_ever_used + spare, clients) &&
           (page = take_page(core)) != NULL) {
        core->client_pages[core->client_room / CLIENTS_PER_PAGE] = page;
        core->client_room = MIN(core->client_room + CLIENTS_PER_PAGE, clients);
    }
    while (transport->ops->wants_page != NULL && transport->ops->wants_page(transport, spare) &&
           (page = take_page(core)) != NULL)
        transport->ops->add_page(transport, page);
    while (labels->count < MIN(labels->used + spare, most_labels(clients)) &&
           (page = take_page(core)) != NULL)
        label_pool_add(labels, page, ARENA_PAGE_SIZE);
    while (chunks->small_count <
               MIN(chunks->used_small_count + spare, most_small_chunks(clients)) &&
           (page = take_page(core)) != NULL)
        chunk_pool_add_small(chunks, page, ARENA_PAGE_SIZE);
}
