#include "commands/tenants.h"

#include "commands/server.h"
#include "store/quota.h"

bool default_may_be_open(const struct settings *settings, unsigned tenant_count)
{
    return settings->password[0] == '\0' &&
           (settings->no_auth || (tenant_count == 0 && !settings_are_exposed(settings)));
}

bool default_is_shut(const struct server *server)
{
    return server->settings->password[0] == '\0' && !server->tenants.is_default_open;
}

void tenants_init(struct server *server)
{
    struct tenant_table *table = &server->tenants;
    table->all[TENANT_DEFAULT].spec = (struct tenant_spec){.name = "default"};
    table->numbers_used = 1;
    table->quota_slots = SLOT_COUNT;
    table->is_default_open = default_may_be_open(server->settings, 0);
    passwords_init(&server->passwords);
}

static int compare_name(const struct tenant *tenant, struct bytes name)
{
    size_t length = strlen(tenant->spec.name);
    int order = memcmp(tenant->spec.name, name.data, MIN(length, name.length));
    return order != 0 ? order : (length > name.length) - (length < name.length);
}

unsigned tenant_place(const struct tenant_table *table, struct bytes name)
{
    unsigned low = 0;
    for (unsigned high = table->count; low < high;) {
        unsigned middle = (low + high) / 2;
        if (compare_name(&table->all[table->by_name[middle]], name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

unsigned tenant_find(const struct tenant_table *table, struct bytes name)
{
    unsigned place = tenant_place(table, name);
    if (place < table->count && compare_name(&table->all[table->by_name[place]], name) == 0)
        return table->by_name[place];
    return compare_name(&table->all[TENANT_DEFAULT], name) == 0 ? TENANT_DEFAULT : TENANT_NONE;
}

unsigned tenant_number_for(const struct tenant_table *table, struct bytes name, uint64_t generation)
{
    unsigned free = table->numbers_used;
    for (unsigned number = table->numbers_used - 1; number > TENANT_DEFAULT; number--) {
        const struct tenant *tenant = &table->all[number];
        if (tenant->is_guest && tenant->spec.generation == generation &&
            compare_name(tenant, name) == 0)
            return number;
        if (tenant->spec.name[0] == '\0')
            free = number;
    }
    return free;
}

unsigned tenant_adopt(struct tenant_table *table, struct bytes name, uint64_t generation,
                      uint64_t now_ns)
{
    lock_take(&table->lock);
    unsigned number = tenant_number_for(table, name, generation);
    if (number != TENANT_NONE && !table->all[number].is_guest) {
        struct tenant *tenant = &table->all[number];
        memcpy(tenant->spec.name, name.data, name.length);
        tenant->spec.generation = generation;
        tenant->is_guest = true;
        tenant->adopted_ns = now_ns;
        table->numbers_used = MAX(table->numbers_used, number + 1);
    }
    lock_release(&table->lock);
    return number;
}

bool tenant_identify(struct tenant_table *table, unsigned number, struct tenant_spec *spec)
{
    lock_take(&table->lock);
    *spec = table->all[number].is_guest ? (struct tenant_spec){0} : table->all[number].spec;
    lock_release(&table->lock);
    return spec->name[0] != '\0';
}

// Those that have not authenticated count as the default tenant's.
static uint64_t default_connections(const struct server *server)
{
    uint64_t others = 0;
    for (unsigned number = 1; number < TENANT_MAX_COUNT; number++)
        others += server->tenants.all[number].sessions;
    uint64_t all = server->session_count;
    return all - MIN(others, all);
}

static void add_totals(struct key_totals *sum, const struct server *server, unsigned number)
{
    for (unsigned core = 0; core < server->core_count; core++) {
        const struct keyspace_totals *totals = &server->stores[core]->keyspaces[number].totals;
        sum->hits += counter_read(&totals->hits);
        sum->misses += counter_read(&totals->misses);
        sum->expired += counter_read(&totals->expired);
        sum->evicted += counter_read(&totals->evicted);
    }
}

struct tenant_usage tenant_usage(const struct server *server, unsigned number)
{
    const struct tenant *tenant = &server->tenants.all[number];
    const struct keyspace *first = &server->stores[0]->keyspaces[number];
    struct key_totals totals = {0};
    add_totals(&totals, server, number);
    struct tenant_usage usage = {
        .memory = quota_used(first),
        .memory_limit = FIELD_PEEK(first->quota.limit),
        .connections = number != TENANT_DEFAULT ? tenant->connections : default_connections(server),
        .hits = totals.hits,
        .misses = totals.misses,
        .expired = totals.expired,
        .evicted = totals.evicted,
        .logins = tenant->logins,
        .throttled = tenant->throttled,
        .refused = tenant->refused,
        .refused_logins = tenant->refused_logins,
    };
    for (unsigned core = 0; core < server->core_count; core++)
        usage.keys += keyspace_peek_count(&server->stores[core]->keyspaces[number]);
    return usage;
}

struct key_totals server_key_totals(const struct server *server)
{
    struct key_totals totals = server->tenants.of_removed;
    for (unsigned number = 0; number < server->tenants.numbers_used; number++)
        add_totals(&totals, server, number);
    return totals;
}

static bool take_connection(struct tenant *tenant)
{
    uint64_t limit = tenant->spec.connections;
    for (uint64_t count = tenant->connections; limit == 0 || count < limit;) {
        if (atomic_compare_exchange_weak(&tenant->connections, &count, count + 1))
            return true;
    }
    tenant->refused_logins++;
    return false;
}

bool session_enter_tenant(struct server *server, struct session *session, unsigned number,
                          bool is_exempt)
{
    struct tenant *tenant = &server->tenants.all[number];
    if (session->authenticated && session->tenant == number && session->is_exempt == is_exempt)
        return true;
    if (number != TENANT_DEFAULT) {
        if (!is_exempt && !take_connection(tenant))
            return false;
        tenant->sessions++;
    }
    session_leave_tenant(server, session);
    tenant->logins += !is_exempt;
    session->tenant = number;
    session->is_exempt = is_exempt;
    session->authenticated = true;
    return true;
}

void session_leave_tenant(struct server *server, struct session *session)
{
    if (session->tenant != TENANT_DEFAULT) {
        server->tenants.all[session->tenant].connections -= !session->is_exempt;
        server->tenants.all[session->tenant].sessions--;
    }
    session->tenant = TENANT_DEFAULT;
    session->is_exempt = false;
    session->authenticated = false;
}
