// Divides the memory budget, and sets each core up in its share.
#include "engine/engine.h"

#include <sodium.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/region.h"
#include "commands/families.h"
#include "engine/client.h"
#include "engine/datagram.h"
#include "engine/handover.h"
#include "engine/observe.h"
#include "engine/provision.h"
#include "engine/throttle.h"

#define MAP_WAIT_US 100
// Insight's memory comes out of this.
#define SMALLEST_STORE ((size_t)10 << 20)
#define FIRST_SMALL_CHUNKS 256
// A core has one batch at most in each inbox.
#define INBOX_SLOTS (2 * SETTINGS_MAX_CORES)

// Where each part of a core's region starts. The store takes the rest.
struct core_layout {
    size_t batches;
    size_t inbox;
    size_t client_pages;
    size_t small_chunks;
    size_t store;
};

// Connections are spread by a hash, so a core may get more than an even share.
size_t engine_clients_per_core(const struct settings *settings)
{
    return MIN(settings->max_clients, settings->max_clients / settings->cores.count * 5 / 4 + 256);
}

static struct core_layout lay_out_core(const struct settings *settings)
{
    struct core_layout layout = {.batches = sizeof(struct core)};
    layout.inbox = layout.batches + settings->cores.count * sizeof(struct batch);
    layout.client_pages = layout.inbox + rte_ring_get_memsize(INBOX_SLOTS);
    size_t page_count = howmany(engine_clients_per_core(settings), CLIENTS_PER_PAGE);
    layout.small_chunks = roundup(layout.client_pages + page_count * sizeof(void *), CACHE_LINE);
    layout.store = roundup(layout.small_chunks + FIRST_SMALL_CHUNKS * (size_t)CHUNK_SMALL_SIZE,
                           ARENA_PAGE_SIZE);
    return layout;
}

static size_t shared_region_size(const struct settings *settings)
{
    return region_footprint(sizeof(struct engine) + settings->max_request);
}

size_t engine_minimum_budget(const struct settings *settings)
{
    size_t core_size = lay_out_core(settings).store + SMALLEST_STORE +
                       provision_limit(engine_clients_per_core(settings));
    return shared_region_size(settings) + settings->cores.count * region_footprint(core_size);
}

static void core_init(struct engine *engine, unsigned index, char *region,
                      struct transport *transport)
{
    struct server *server = &engine->server;
    struct core_layout layout = lay_out_core(server->settings);
    struct core *core = engine->cores[index] = (struct core *)region;
    core->transport = server->cores[index].transport = transport;
    core->engine = engine;
    core->server = core->call.server = server;
    core->shared = core->call.core = &server->cores[index];
    core->index = index;
    core->call.scratch = core->scratch;
    core->batches = (struct batch *)(region + layout.batches);
    core->client_pages = (struct client **)(region + layout.client_pages);
    core->client_capacity = engine_clients_per_core(server->settings);

    struct rte_ring *inbox = engine->gates[index].inbox =
        (struct rte_ring *)(region + layout.inbox);
    CHECK(rte_ring_init(inbox, "inbox", INBOX_SLOTS, 0) == 0);
    size_t store_end =
        engine->core_region_size - roundup(observe_size(engine->core_region_size), ARENA_PAGE_SIZE);
    observe_init(core, region + store_end, engine->core_region_size);
    server->stores[index] =
        store_create(region + layout.store, store_end - layout.store, server->seed);
    server->stores[index]->siblings = server->stores;
    server->stores[index]->sibling_count = server->core_count;
    buffer_supply_init(&core->buffers, server->stores[index]);
    core->call.most_missing = core->buffers.max_pages * CHUNK_PAGE_SIZE;
    chunk_pool_add_small(&core->buffers.pool, region + layout.small_chunks,
                         layout.store - layout.small_chunks);
    clients_init(core);
    throttles_init(core);
    datagrams_init(core);
    transport->handler = &core->handler;
}

// Memory comes from the NUMA node of the CPU that first touches it.
static void *map_near(unsigned cpu, size_t size)
{
    cpu_set_t before;
    cpu_set_t near;
    CPU_ZERO(&near);
    CPU_SET(cpu, &near);
    sched_getaffinity(0, sizeof(before), &before);
    sched_setaffinity(0, sizeof(near), &near);
    void *region = region_map(size);
    sched_setaffinity(0, sizeof(before), &before);
    return region;
}

static struct engine *fail_to_map(struct engine *engine, size_t size, struct failure *failure)
{
    fail_with(failure, "cannot get %zu MB from the system: lower --memory", size >> 20);
    engine_destroy(engine);
    return NULL;
}

// A cluster's boxes order their keys alike, so that a SCAN cursor means the same on each.
static uint64_t choose_seed(const struct settings *settings)
{
    static const char use[crypto_generichash_KEYBYTES_MIN] = "shrike index";
    uint8_t seed[crypto_generichash_BYTES_MIN];
    if (settings_in_cluster(settings))
        crypto_generichash(seed, sizeof(seed), (const uint8_t *)settings->cluster_secret,
                           strlen(settings->cluster_secret), (const uint8_t *)use, sizeof(use));
    else
        randombytes_buf(seed, sizeof(seed));
    return load_u64(seed);
}

struct engine *engine_create(struct settings *settings, size_t budget,
                             struct transport *const *transports, struct failure *failure)
{
    CHECK(budget >= engine_minimum_budget(settings) && sodium_init() >= 0);
    size_t shared_size = shared_region_size(settings);
    size_t core_size = (budget - shared_size) / settings->cores.count / REGION_UNIT * REGION_UNIT;
    if (core_size > ARENA_MAX_SIZE) {
        fail_with(failure, "a core can hold %zu GB at most: add --cores or lower --memory",
                  ARENA_MAX_SIZE >> 30);
        return NULL;
    }
    // Most nodes never get a request that needs much of the staging area.
    struct engine *engine = region_map_partly(shared_size, sizeof(*engine));
    if (engine == NULL)
        return fail_to_map(NULL, shared_size, failure);
    engine->shared_region_size = shared_size;
    engine->core_region_size = core_size;
    engine->staging = space_at((char *)(engine + 1), settings->max_request);

    struct server *server = &engine->server;
    server->settings = settings;
    server->core_count = settings->cores.count;
    server->started_ms = clock_unix_ms();
    server->seed = choose_seed(settings);
    tenants_init(server);
    slowlog_init(&server->slowlog);
    command_table_init(&server->commands, command_families);
    for (unsigned i = 0; i < server->core_count; i++) {
        char *region = map_near(settings->cores.cpus[i], core_size);
        if (region == NULL)
            return fail_to_map(engine, core_size, failure);
        core_init(engine, i, region, transports[i]);
    }
    for (unsigned i = 0; i < server->core_count; i++) {
        provision(engine->cores[i]);
        stores_release(engine->cores[i]);
    }
    return engine;
}

void engine_set_role(struct engine *engine, unsigned index, struct core_role *role)
{
    struct core *core = role->core = engine->cores[index];
    core->role = role;
    core->forwards = role->ops->run != NULL;
    core->guards = role->ops->execute != NULL;
}

void engine_publish_map(struct engine *engine, const struct cluster_map *old,
                        const struct cluster_map *map)
{
    for (unsigned i = 0; i < engine->server.core_count; i++) {
        struct core *core = engine->cores[i];
        CHECK(core->role != NULL);
        core->old_map = old;
        atomic_store(&core->next_map, map);
        core->transport->ops->wake(core->transport);
    }
    for (unsigned i = 0; i < engine->server.core_count; i++) {
        while (atomic_load(&engine->cores[i]->next_map) != NULL && !engine->stopping)
            usleep(MAP_WAIT_US);
    }
}

void engine_stop(struct engine *engine)
{
    atomic_store(&engine->stopping, true);
    for (unsigned i = 0; i < engine->server.core_count; i++) {
        struct transport *transport = engine->server.cores[i].transport;
        transport->ops->wake(transport);
    }
}

void engine_report_leaks(const struct engine *engine)
{
    for (unsigned i = 0; i < engine->server.core_count; i++) {
        const struct chunk_pool *pool = &engine->cores[i]->buffers.pool;
        size_t count =
            pool->used_page_count + pool->used_small_count + engine->server.cores[i].labels.used;
        if (count > 0)
            fprintf(stderr, "shrike: %zu client buffers leaked on core %u\n", count, i);
    }
}

void engine_destroy(struct engine *engine)
{
    if (engine == NULL)
        return;
    for (unsigned i = 0; i < engine->server.core_count; i++)
        region_unmap(engine->cores[i], engine->core_region_size);
    region_unmap(engine, engine->shared_region_size);
}
