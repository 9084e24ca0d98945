// Hands the cores' summaries to the daemon. Every second it asks `insight.seal`, then
// `insight.collect` until that is done, then `insight.largest` for the cores that have swept.
#include <stdio.h>
#include <sys/param.h>

#include "admin/ops.h"
#include "api/json_field.h"
#include "base/clock.h"
#include "base/safe_text.h"
#include "engine/observe.h"

#define PAGE_BYTES ((size_t)256 << 10)
#define LARGEST_PAGE_BYTES ((size_t)768 << 10)
#define LOG_LEASE_MS 5000

// Only this thread changes tenants, so it reads them freely.
// A core may give a free number to a guest at any time, but only this thread takes a name away.
static const char *name_tenant(const void *server, unsigned tenant)
{
    struct tenant_table *table = &((struct server *)server)->tenants;
    lock_take(&table->lock);
    bool is_free = table->all[tenant].spec.name[0] == '\0';
    lock_release(&table->lock);
    return is_free ? "" : table->all[tenant].spec.name;
}

static struct tenant_namer namer_of(const struct engine *engine)
{
    return (struct tenant_namer){name_tenant, &engine->server};
}

static bool open_page(struct admin_call *call, size_t size, struct summary_writer *writer)
{
    *writer = (struct summary_writer){.data = admin_attach(call, size), .capacity = size};
    return writer->data != NULL;
}

static void wake_core(const struct core *core)
{
    core->transport->ops->wake(core->transport);
}

// Writes the numbers that the stores and the tenant table keep, and insight does not.
static void write_usage(const struct server *server, unsigned tenant, struct counted_tenant *last,
                        struct summary_writer *writer)
{
    const struct tenant_spec *spec = &server->tenants.all[tenant].spec;
    struct tenant_usage usage = tenant_usage(server, tenant);
    struct summary_record record = {SUMMARY_COUNTERS, bytes_of_text(spec->name),
                                    .numbers = {
                                        [COUNT_HITS] = usage.hits,
                                        [COUNT_MISSES] = usage.misses,
                                        [COUNT_EVICTIONS] = usage.evicted,
                                        [COUNT_THROTTLED] = usage.throttled,
                                        [COUNT_CONNECTIONS_OPENED] = usage.logins,
                                        [COUNT_CONNECTIONS_REFUSED] = usage.refused_logins,
                                    }};
    if (tenant == TENANT_DEFAULT) {
        // A connection is the default tenant's unless it logs in as another.
        uint64_t opened = 0;
        for (unsigned core = 0; core < server->core_count; core++) {
            const struct core_statistics *statistics = &server->cores[core].statistics;
            opened += counter_read(&statistics->total_connections_received);
            record.numbers[COUNT_CONNECTIONS_REFUSED] +=
                counter_read(&statistics->rejected_connections);
        }
        opened -= MIN(opened, server->tenants.logins_of_removed);
        for (unsigned other = 1; other < server->tenants.numbers_used; other++)
            opened -= MIN(opened, server->tenants.all[other].logins);
        record.numbers[COUNT_CONNECTIONS_OPENED] = opened;
    }
    if (last->generation != spec->generation)
        *last = (struct counted_tenant){.generation = spec->generation};
    for (size_t i = 0; i < COUNT_OF(last->counters); i++) {
        uint64_t *number = &record.numbers[COUNT_HITS + i];
        *number -= MIN(*number, last->counters[i]);
        last->counters[i] += *number;
    }
    summary_write(writer, &record);
    summary_write(writer, &(struct summary_record){SUMMARY_GAUGES, record.tenant,
                                                   .numbers = {
                                                       [GAUGE_KEYS] = usage.keys,
                                                       [GAUGE_MEMORY] = usage.memory,
                                                       [GAUGE_CONNECTIONS] = usage.connections,
                                                       [GAUGE_MEMORY_LIMIT] = usage.memory_limit,
                                                       [GAUGE_RATE_LIMIT] = spec->rate,
                                                       [GAUGE_CONNECTION_LIMIT] = spec->connections,
                                                   }});
}

// The reply says when the interval began and ended, and has each tenant's usage attached.
bool admin_insight_seal(struct admin_call *call)
{
    struct engine *engine = call->admin->engine;
    const struct server *server = &engine->server;
    struct insight_reading *reading = &call->admin->insight;
    struct summary_writer writer;
    if (!open_page(call, PAGE_BYTES, &writer))
        return false;
    for (unsigned i = 0; i < server->core_count; i++) {
        collector_ask(engine->cores[i]->recorder);
        reading->collectors[i] = (struct collector){0};
        reading->unread_cores |= (store_set)1 << i;
        wake_core(engine->cores[i]);
    }
    int64_t from_ms = reading->sealed_ms != 0 ? reading->sealed_ms : server->started_ms;
    reading->sealed_ms = clock_unix_ms();
    for (unsigned tenant = 0; tenant < server->tenants.numbers_used; tenant++) {
        if (name_tenant(server, tenant)[0] != '\0')
            write_usage(server, tenant, &reading->tenants[tenant], &writer);
        else
            reading->tenants[tenant] = (struct counted_tenant){0};
    }
    call->attachment_size = writer.length;
    json_object_update_new(call->reply, json_pack("{s:I, s:I}", "from_ms", (json_int_t)from_ms,
                                                  "to_ms", (json_int_t)reading->sealed_ms));
    return true;
}

bool admin_insight_collect(struct admin_call *call)
{
    struct engine *engine = call->admin->engine;
    struct insight_reading *reading = &call->admin->insight;
    struct tenant_namer namer = namer_of(engine);
    struct summary_writer writer;
    if (!open_page(call, PAGE_BYTES, &writer))
        return false;
    FOR_EACH_STORE (i, reading->unread_cores) {
        if (collector_write(&reading->collectors[i], engine->cores[i]->recorder, &namer, &writer))
            reading->unread_cores &= ~((store_set)1 << i);
    }
    call->attachment_size = writer.length;
    json_t *swept = json_array();
    for (unsigned i = 0; i < engine->server.core_count; i++) {
        if (largest_is_done(engine->cores[i]->largest))
            json_array_append_new(swept, json_integer(i));
    }
    json_object_update_new(
        call->reply, json_pack("{s:b, s:o}", "done", reading->unread_cores == 0, "swept", swept));
    return true;
}

bool admin_insight_largest(struct admin_call *call)
{
    struct engine *engine = call->admin->engine;
    json_int_t core = field_integer(call->request.body, "core");
    if (core < 0 || core >= engine->server.core_count ||
        !largest_is_done(engine->cores[core]->largest))
        return fail_with(&call->failure, "core %lld has not finished a sweep", core);
    struct tenant_namer namer = namer_of(engine);
    struct summary_writer writer;
    if (!open_page(call, LARGEST_PAGE_BYTES, &writer))
        return false;
    largest_take(engine->cores[core]->largest, &namer, &writer);
    call->attachment_size = writer.length;
    json_object_set_new(call->reply, "core", json_integer(core));
    return true;
}

// Leaves the address unspecified unless the text is one, with or without a port. Looks no name up.
static void parse_client_address(const char *text, union endpoint *address)
{
    char host[SUMMARY_MAX_CLIENT_NAME + 1];
    struct in6_addr ignored;
    struct failure failure;
    bool is_bracketed = text[0] == '[';
    snprintf(host, sizeof(host), "%.*s",
             (int)strcspn(text + is_bracketed, is_bracketed ? "]" : ":"), text + is_bracketed);
    if (inet_pton(is_bracketed ? AF_INET6 : AF_INET, host, &ignored) != 1 ||
        !endpoint_parse(text, 0, address, &failure))
        *address = (union endpoint){0};
}

static bool read_filter(struct admin_call *call, struct tail_filter *filter)
{
    const struct message *request = &call->request;
    const char *tenant = message_text(request, "tenant");
    const char *client = message_text(request, "client");
    filter->tenant = TAIL_ANY_TENANT;
    if (tenant[0] != '\0') {
        filter->tenant =
            (int)tenant_find(&call->admin->engine->server.tenants, bytes_of_text(tenant));
        if (filter->tenant == TENANT_NONE)
            return fail_with(&call->failure, "there is no tenant '%.64s'", tenant);
    }
    if (request->attachment.length > TAIL_MAX_PATTERN)
        return fail_with(&call->failure, "a key pattern may have %d bytes at most",
                         TAIL_MAX_PATTERN);
    filter->pattern_length = request->attachment.length;
    if (filter->pattern_length > 0)
        memcpy(filter->pattern, request->attachment.data, filter->pattern_length);
    snprintf(filter->client_name, sizeof(filter->client_name), "%s", client);
    filter->client_name[safe_text_read(filter->client_name, filter->client_name).length] = '\0';
    parse_client_address(filter->client_name, &filter->client_address);
    return true;
}

// The listener's tap, or else a free one, or else TAIL_TAPS. Every core's taps are alike.
static unsigned find_tap(const struct tail *tail, uint64_t listener, int64_t now_ms, bool *is_new)
{
    unsigned found = TAIL_TAPS;
    *is_new = true;
    for (unsigned i = 0; i < TAIL_TAPS && *is_new; i++) {
        // A core's clock may be a little ahead, so a lease is not renewed at its very end.
        if (tail->taps[i].lease_end_ms - now_ms < LOG_LEASE_MS / 10) {
            found = i;
        } else if (tail->taps[i].wanted.listener == listener) {
            found = i;
            *is_new = false;
        }
    }
    return found;
}

// A listener picks a number, and polls with it and its filter, whose key pattern is attached. Each
// reply has the lines since the last, and says if the tap has only now `started`.
bool admin_log(struct admin_call *call)
{
    struct engine *engine = call->admin->engine;
    struct tail_filter filter = {.listener = field_integer(call->request.body, "listener")};
    struct summary_writer writer;
    if (filter.listener == 0)
        return fail_with(&call->failure, "a log needs a `listener` that is not 0");
    if (!read_filter(call, &filter) || !open_page(call, PAGE_BYTES, &writer))
        return false;
    int64_t now_ms = clock_unix_ms();
    bool is_new;
    unsigned tap = find_tap(engine->cores[0]->tail, filter.listener, now_ms, &is_new);
    if (tap == TAIL_TAPS)
        return fail_with(&call->failure, "%d logs are open already, which is the most", TAIL_TAPS);

    bool stops = json_is_true(json_object_get(call->request.body, "stop"));
    int64_t lease_end_ms = stops ? 0 : now_ms + LOG_LEASE_MS;
    struct tenant_namer namer = namer_of(engine);
    uint64_t dropped = 0;
    for (unsigned turn = 0; turn < engine->server.core_count; turn++) {
        // The page may fill, so a different core comes first each time.
        struct core *core = engine->cores[(now_ms + turn) % engine->server.core_count];
        if (is_new) {
            tail_set_filter(core->tail, tap, &filter, lease_end_ms);
            wake_core(core);
        }
        dropped += tail_drain(core->tail, tap, lease_end_ms, &namer, &writer);
    }
    call->attachment_size = writer.length;
    json_object_update_new(
        call->reply, json_pack("{s:b, s:I}", "started", is_new, "dropped", (json_int_t)dropped));
    return true;
}
