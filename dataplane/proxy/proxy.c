#include "proxy/proxy.h"

#include <sys/param.h>

#include "base/region.h"
#include "engine/handover.h"
#include "proxy/admit.h"
#include "proxy/deliver.h"
#include "proxy/dispatch.h"
#include "proxy/link.h"
#include "proxy/receive.h"

#define SWEEP_NS (10 * NS_PER_MS)
// Of a core's share of --memory.
#define MEMORY_PER_JOB ((size_t)16 << 10)
#define LEAST_JOBS 8192
#define MOST_JOBS 131072

struct proxy {
    size_t size;
    unsigned core_count;
    struct proxy_core *cores[SETTINGS_MAX_CORES];
};

static struct proxy_core *self_of(struct core_role *role)
{
    return CONTAINER_OF(role, struct proxy_core, role);
}

static bool on_poll(struct core_role *role)
{
    struct proxy_core *self = self_of(role);
    uint64_t now_ns = role->core->now_ns;
    if (UNLIKELY(now_ns >= self->next_sweep_ns)) {
        self->next_sweep_ns = now_ns + SWEEP_NS;
        links_sweep(self);
    }
    if (UNLIKELY(self->link_is_back || now_ns >= self->next_retry_ns))
        dispatch_tick(self, false);
    while (!TAILQ_EMPTY(&self->touched))
        caller_serve(self, TAILQ_FIRST(&self->touched));
    // A retry that only goes on waiting is no reason to stay awake.
    bool worked = self->unsent_links != NULL || !TAILQ_EMPTY(&role->core->ready);
    links_flush(self);
    stores_release(role->core);
    role->wake_ns = self->link_is_back ? now_ns : self->next_retry_ns;
    return worked;
}

static void on_remap(struct core_role *role, const struct cluster_map *old,
                     const struct cluster_map *map)
{
    struct proxy_core *self = self_of(role);
    bool has_moved = self->map == NULL;
    memset(self->digests, 0, map->member_count * sizeof(*self->digests));
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        uint16_t primary = map->slots[slot].primary;
        has_moved = has_moved || primary != self->primaries[slot] ||
                    (primary != MEMBER_NONE &&
                     map->members[primary].incarnation != old->members[primary].incarnation);
        self->primaries[slot] = primary;
        if (primary != MEMBER_NONE)
            self->digests[primary] += slot_digest(slot);
    }
    self->map = map;
    self->layout += has_moved;
    links_remap(self);
    dispatch_tick(self, true);
    stores_release(role->core);
}

static void on_stop(struct core_role *role)
{
    links_abort(self_of(role));
    stores_release(role->core);
}

static void on_forget(struct core_role *role, struct client *client)
{
    caller_forget(self_of(role), caller_of(self_of(role), client));
}

static const struct core_role_ops ops = {
    .poll = on_poll,
    .remap = on_remap,
    .stop = on_stop,
    .run = admit_request,
    .forget = on_forget,
};

struct proxy *proxy_create(const struct settings *settings, const struct membership *membership,
                           struct failure *failure)
{
    size_t client_count = engine_clients_per_core(settings);
    size_t share = settings->memory / settings->cores.count;
    // Half are shared by pipelines, and the rest see that every client can have one.
    size_t job_count =
        MAX(MIN(MAX(share / MEMORY_PER_JOB, LEAST_JOBS), MOST_JOBS), 2 * client_count);
    size_t link_count = settings_links_per_core(settings);
    size_t jobs_at = roundup(sizeof(struct proxy_core), CACHE_LINE);
    size_t callers_at = jobs_at + job_count * sizeof(struct job);
    size_t links_at = callers_at + client_count * sizeof(struct caller);
    size_t core_size = roundup(links_at + link_count * sizeof(struct link), CACHE_LINE);
    size_t cores_at = roundup(sizeof(struct proxy), CACHE_LINE);
    size_t size = region_footprint(cores_at + settings->cores.count * core_size);
    struct proxy *proxy = region_map(size);
    if (proxy == NULL) {
        fail_with(failure, "cannot get %zu MB from the system: lower --memory", size >> 20);
        return NULL;
    }
    proxy->size = size;
    proxy->core_count = settings->cores.count;
    for (unsigned i = 0; i < proxy->core_count; i++) {
        char *memory = (char *)proxy + cores_at + i * core_size;
        struct proxy_core *self = proxy->cores[i] = (struct proxy_core *)memory;
        self->role = (struct core_role){.ops = &ops, .wake_ns = UINT64_MAX};
        self->membership = membership;
        self->jobs = (struct job *)(memory + jobs_at);
        self->job_capacity = job_count;
        self->callers = (struct caller *)(memory + callers_at);
        self->receive = link_receive;
        self->links = (struct link *)(memory + links_at);
        self->link_capacity = link_count;
        TAILQ_INIT(&self->touched);
        TAILQ_INIT(&self->retrying);
        randombytes_buf(&self->random, sizeof(self->random));
        jobs_init(self);
    }
    return proxy;
}

void proxy_attach(struct proxy *proxy, struct engine *engine)
{
    for (unsigned i = 0; i < proxy->core_count; i++) {
        engine_set_role(engine, i, &proxy->cores[i]->role);
        // The store stays empty, so buffers may have more of it than on a node.
        struct buffer_supply *buffers = &proxy->cores[i]->role.core->buffers;
        buffers->max_pages += buffers->max_pages / 2;
        admit_init(proxy->cores[i]);
    }
}

void proxy_destroy(struct proxy *proxy)
{
    if (proxy != NULL)
        region_unmap(proxy, proxy->size);
}
