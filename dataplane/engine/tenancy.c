#include "engine/tenancy.h"

#include <unistd.h>

#include "base/clock.h"
#include "engine/core.h"

#define POLL_US 200
// A list that lacks a guest may be older than that tenant, but not by this much.
#define GUEST_GRACE_NS (10 * NS_PER_SECOND)

static void hold_all(struct engine *engine)
{
    for (unsigned core = 0; core < engine->server.core_count; core++)
        lock_take(&engine->gates[core].lock);
    lock_take(&engine->server.tenants.lock);
}

static void release_all(struct engine *engine)
{
    lock_release(&engine->server.tenants.lock);
    for (unsigned core = 0; core < engine->server.core_count; core++)
        lock_release(&engine->gates[core].lock);
}

// A link from a proxy depends on no password.
static void kill_sessions(struct engine *engine, const struct tenant_set *tenants, bool links_too)
{
    if (tenant_set_next(tenants, 0) == TENANT_MAX_COUNT)
        return;
    for (unsigned number = 0; number < engine->server.core_count; number++) {
        struct server_core *core = &engine->server.cores[number];
        struct session *session;
        lock_take(&engine->gates[number].lock);
        LIST_FOREACH (session, &core->sessions, peers) {
            if (session->authenticated && tenant_set_has(tenants, session->tenant) &&
                (links_too || session->peer_kind == PEER_NONE))
                session->killed = true;
        }
        lock_release(&engine->gates[number].lock);
        core->has_killed = true;
        core->transport->ops->wake(core->transport);
    }
}

static void set_quota(const struct server *server, unsigned number)
{
    uint64_t memory = server->tenants.all[number].spec.memory;
    // A node with no slots may be about to get some, and a limit of 0 would be none.
    uint64_t slots = MAX(server->tenants.quota_slots, 1);
    uint64_t share = memory / SLOT_COUNT * slots + howmany(memory % SLOT_COUNT * slots, SLOT_COUNT);
    for (unsigned core = 0; core < server->core_count; core++) {
        struct keyspace *keyspace = &server->stores[core]->keyspaces[number];
        keyspace->quota.slots = slots;
        keyspace_set_quota(keyspace, share);
    }
}

static void set_spec(struct server *server, unsigned number, const struct tenant_spec *spec)
{
    struct tenant *tenant = &server->tenants.all[number];
    if (tenant->rate != spec->rate) {
        tenant->paid_until_ns = 0;
        tenant->rate = spec->rate;
        tenant->rate_epoch++;
    }
    if (strcmp(tenant->spec.password_hash, spec->password_hash) != 0)
        server->passwords.of[number].epoch++;
    // Sessions read the name and the generation with no lock. Those change only if there are none.
    if (tenant->spec.generation != spec->generation || strcmp(tenant->spec.name, spec->name) != 0)
        tenant->spec = *spec;
    memcpy(tenant->spec.password_hash, spec->password_hash, sizeof(spec->password_hash));
    tenant->spec.memory = spec->memory;
    tenant->spec.rate = spec->rate;
    tenant->spec.connections = spec->connections;
    tenant->spec.read_only = spec->read_only;
    tenant->is_read_only = spec->read_only;
    set_quota(server, number);
}

static void unlist(struct engine *engine, unsigned number)
{
    struct tenant_table *table = &engine->server.tenants;
    hold_all(engine);
    unsigned place = tenant_place(table, bytes_of_text(table->all[number].spec.name));
    memmove(&table->by_name[place], &table->by_name[place + 1],
            (--table->count - place) * sizeof(*table->by_name));
    release_all(engine);
}

// Frees earlier flushes from here, in slices, if the store has too many.
static void flush_tenant(struct engine *engine, unsigned core, unsigned number)
{
    struct store *store = engine->server.stores[core];
    for (bool is_done = false; !is_done;) {
        lock_take(&engine->gates[core].lock);
        is_done = store_can_flush(store);
        if (is_done)
            keyspace_flush(&store->keyspaces[number]);
        else
            store_free_flushed(store);
        lock_release(&engine->gates[core].lock);
    }
}

static void erase(struct engine *engine, unsigned number)
{
    struct server *server = &engine->server;
    struct tenant *tenant = &server->tenants.all[number];
    while (tenant->sessions > 0 && !engine->stopping)
        usleep(POLL_US);
    for (unsigned core = 0; core < server->core_count; core++)
        flush_tenant(engine, core, number);

    slowlog_forget(&server->slowlog, number);
    hold_all(engine);
    struct tenant_usage usage = tenant_usage(server, number);
    server->tenants.of_removed.hits += usage.hits;
    server->tenants.of_removed.misses += usage.misses;
    server->tenants.of_removed.expired += usage.expired;
    server->tenants.of_removed.evicted += usage.evicted;
    server->tenants.logins_of_removed += usage.logins;
    for (unsigned core = 0; core < server->core_count; core++)
        server->stores[core]->keyspaces[number].totals = (struct keyspace_totals){0};
    tenant->logins = tenant->throttled = tenant->refused = tenant->refused_logins = 0;
    set_spec(server, number, &(struct tenant_spec){0});
    release_all(engine);
}

static void remove_missing(struct engine *engine, const struct tenant_list *list)
{
    const struct tenant_table *table = &engine->server.tenants;
    struct tenant_set missing = {0};
    for (unsigned i = 0; i < table->count; i++)
        tenant_set_add(&missing, table->by_name[i]);
    for (const struct tenant_spec *spec = list->tenants; spec < list->tenants + list->count;
         spec++) {
        unsigned number = tenant_find(table, bytes_of_text(spec->name));
        if (number != TENANT_NONE && table->all[number].spec.generation == spec->generation)
            tenant_set_remove(&missing, number);
    }
    FOR_EACH_TENANT (number, &missing)
        unlist(engine, number);
    kill_sessions(engine, &missing, true);
    FOR_EACH_TENANT (number, &missing)
        erase(engine, number);
}

static void remove_guests(struct engine *engine, uint64_t adopted_before_ns)
{
    struct tenant_table *table = &engine->server.tenants;
    struct tenant_set guests = {0};
    hold_all(engine);
    for (unsigned number = 1; number < table->numbers_used; number++) {
        if (table->all[number].is_guest && table->all[number].adopted_ns < adopted_before_ns) {
            table->all[number].is_guest = false;
            tenant_set_add(&guests, number);
        }
    }
    release_all(engine);
    FOR_EACH_TENANT (number, &guests)
        erase(engine, number);
}

static void add(struct engine *engine, const struct tenant_spec *spec)
{
    struct tenant_table *table = &engine->server.tenants;
    struct bytes name = bytes_of_text(spec->name);
    unsigned place = tenant_place(table, name);
    unsigned number;
    for (hold_all(engine);
         (number = tenant_number_for(table, name, spec->generation)) == TENANT_NONE;
         hold_all(engine)) {
        release_all(engine);
        remove_guests(engine, UINT64_MAX);
    }
    table->all[number].is_guest = false;
    set_spec(&engine->server, number, spec);
    memmove(&table->by_name[place + 1], &table->by_name[place],
            (table->count++ - place) * sizeof(*table->by_name));
    table->by_name[place] = number;
    table->numbers_used = MAX(table->numbers_used, number + 1);
    release_all(engine);
}

static bool has_same_limits(const struct tenant_spec *a, const struct tenant_spec *b)
{
    return a->memory == b->memory && a->rate == b->rate && a->connections == b->connections &&
           a->read_only == b->read_only;
}

void engine_apply_tenants(struct engine *engine, const struct tenant_list *list)
{
    struct tenant_table *table = &engine->server.tenants;
    struct tenant_set locked_out = {0};
    bool is_open = default_may_be_open(engine->server.settings, list->count);
    if (!is_open && atomic_exchange(&table->is_default_open, false))
        tenant_set_add(&locked_out, TENANT_DEFAULT);
    remove_missing(engine, list);
    for (const struct tenant_spec *spec = list->tenants; spec < list->tenants + list->count;
         spec++) {
        unsigned number = tenant_find(table, bytes_of_text(spec->name));
        CHECK(number != TENANT_DEFAULT);
        if (number == TENANT_NONE) {
            add(engine, spec);
            continue;
        }
        if (strcmp(table->all[number].spec.password_hash, spec->password_hash) != 0)
            tenant_set_add(&locked_out, number);
        else if (has_same_limits(&table->all[number].spec, spec))
            continue;
        hold_all(engine);
        set_spec(&engine->server, number, spec);
        release_all(engine);
    }
    kill_sessions(engine, &locked_out, false);
    remove_guests(engine, MAX(clock_monotonic_ns(), GUEST_GRACE_NS) - GUEST_GRACE_NS);
    table->is_default_open = is_open;
}

void engine_set_quota_share(struct engine *engine, unsigned slots)
{
    struct tenant_table *table = &engine->server.tenants;
    if (table->quota_slots == slots)
        return;
    table->quota_slots = slots;
    for (unsigned i = 0; i < table->count; i++) {
        hold_all(engine);
        set_quota(&engine->server, table->by_name[i]);
        release_all(engine);
    }
}
