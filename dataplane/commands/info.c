// INFO. A field that Redis also has goes by Redis's name.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "commands/access.h"
#include "commands/connection.h"
#include "commands/families.h"
#include "commands/text.h"

#define MAX_TRANSPORT_COUNTERS 256

static void add_size(struct text *text, const char *name, uint64_t bytes)
{
    unsigned power = MIN((63 - __builtin_clzll(bytes | 1)) / 10, 4);
    text_add_field(text, name, bytes);
    text_add(text, "%s_human:%.*f%c\r\n", name, power > 0 ? 2 : 0,
             (double)bytes / (double)(UINT64_C(1) << 10 * power), "BKMGT"[power]);
}

static void add_server(struct text *text, const struct call *call)
{
    const struct server *server = call->server;
    uint64_t uptime = MAX(call->now_ms - server->started_ms, 0) / 1000;
    text_add(text, "redis_version:" REDIS_VERSION "\r\nshrike_version:" SHRIKE_VERSION "\r\n"
                   "redis_mode:standalone\r\n");
    text_add_field(text, "arch_bits", 8 * sizeof(void *));
    text_add(text, "multiplexing_api:%s\r\n", call->core->transport->ops->name);
    text_add_field(text, "workers", server->core_count);
    text_add_field(text, "process_id", getpid());
    text_add_field(text, "tcp_port", endpoint_port(&session_labels(call->session)->local));
    text_add_field(text, "server_time_usec", clock_read_ns(CLOCK_REALTIME) / NS_PER_US);
    text_add_field(text, "uptime_in_seconds", uptime);
    text_add_field(text, "uptime_in_days", uptime / 86400);
}

static void add_clients(struct text *text, const struct call *call)
{
    text_add_field(text, "connected_clients", call->server->session_count);
    text_add_field(text, "maxclients", call->server->settings->max_clients);
    text_add_field(text, "blocked_clients", 0);
}

static uint64_t status_bytes(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line != NULL ? strtoull(line + strlen(label), NULL, 10) << 10 : 0;
}

// Linux counts reserved huge pages apart from the rest.
static uint64_t resident_bytes(void)
{
    char status[4096];
    int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t length = read(file, status, sizeof(status) - 1);
    close(file);
    status[MAX(length, 0)] = '\0';
    return status_bytes(status, "\nVmRSS:") + status_bytes(status, "\nHugetlbPages:");
}

static void add_policy(struct text *text, const struct server *server)
{
    char policy[SETTINGS_MAX_VALUE];
    setting_format(setting_find(BYTES("maxmemory-policy")), server->settings, policy);
    text_add(text, "maxmemory_policy:%s\r\n", policy);
}

static void add_memory(struct text *text, const struct call *call)
{
    const struct server *server = call->server;
    uint64_t used = 0;
    uint64_t capacity = 0;
    uint64_t buffers = 0;
    for (unsigned core = 0; core < server->core_count; core++) {
        const struct arena *arena = &server->stores[core]->arena;
        used += MAX(arena->used_bytes, sizeof(struct segment)); // if only the blank one
        capacity += arena_capacity(arena);
        buffers += counter_read(&server->cores[core].buffer_bytes);
    }
    add_size(text, "used_memory", used);
    add_size(text, "used_memory_rss", resident_bytes());
    add_size(text, "maxmemory", server->settings->memory);
    add_policy(text, server);
    add_size(text, "arena_memory", capacity);
    text_add_field(text, "mem_clients_normal", buffers);
}

static void add_persistence(struct text *text, const struct call *call)
{
    (void)call;
    text_add(text, "loading:0\r\naof_enabled:0\r\n");
}

// `offset` is that of a counter in struct core_statistics.
static uint64_t statistic_total(const struct server *server, size_t offset)
{
    uint64_t total = 0;
    for (const struct server_core *core = server->cores; core < server->cores + server->core_count;
         core++)
        total += counter_read((const struct counter *)((const char *)&core->statistics + offset)) -
                 counter_read((const struct counter *)((const char *)&core->at_reset + offset));
    return total;
}

static void add_stats(struct text *text, const struct call *call)
{
    const struct server *server = call->server;
#define ADD_TOTAL(name) \
    text_add_field(text, #name, statistic_total(server, offsetof(struct core_statistics, name)));
    CORE_STATISTICS(ADD_TOTAL)
#undef ADD_TOTAL

    struct key_totals totals = server_key_totals(server);
    uint64_t longest_slice_us = 0;
    for (unsigned core = 0; core < server->core_count; core++) {
        uint64_t slice_us = counter_read(&server->cores[core].longest_slice_us);
        longest_slice_us = MAX(longest_slice_us, slice_us);
    }
    text_add_field(text, "expired_keys", totals.expired - server->totals_at_reset.expired);
    text_add_field(text, "evicted_keys", totals.evicted - server->totals_at_reset.evicted);
    text_add_field(text, "keyspace_hits", totals.hits - server->totals_at_reset.hits);
    text_add_field(text, "keyspace_misses", totals.misses - server->totals_at_reset.misses);
    text_add_field(text, "longest_slice_us", longest_slice_us);
}

static void add_replication(struct text *text, const struct call *call)
{
    const struct server *server = call->server;
    text_add(text, "role:master\r\nconnected_slaves:0\r\n");
    if (settings_in_cluster(server->settings))
        text_add(text, "cluster_role:%s\r\n",
                 server->settings->role == ROLE_PROXY ? "proxy" : "node");
    if (server->replica != NULL && call_is_operators(call))
        server->describe_replica(server->replica, text);
}

static void add_cpu(struct text *text, const struct call *call)
{
    (void)call;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    text_add(text, "used_cpu_sys:%ld.%06ld\r\nused_cpu_user:%ld.%06ld\r\n", usage.ru_stime.tv_sec,
             usage.ru_stime.tv_usec, usage.ru_utime.tv_sec, usage.ru_utime.tv_usec);
}

struct transport_totals {
    size_t count;
    const char *names[MAX_TRANSPORT_COUNTERS];
    uint64_t values[MAX_TRANSPORT_COUNTERS];
};

static void add_up_counter(void *context, const char *name, uint64_t value)
{
    struct transport_totals *totals = context;
    CHECK(totals->count < MAX_TRANSPORT_COUNTERS);
    totals->names[totals->count] = name;
    totals->values[totals->count++] += value;
}

static void add_network(struct text *text, const struct call *call)
{
    struct transport_totals totals = {0};
    for (unsigned core = 0; core < call->server->core_count; core++) {
        struct transport *transport = call->server->cores[core].transport;
        totals.count = 0;
        transport->ops->counters(transport, add_up_counter, &totals);
    }
    for (size_t i = 0; i < totals.count; i++)
        text_add_field(text, totals.names[i], totals.values[i]);
}

static void add_cluster(struct text *text, const struct call *call)
{
    (void)call;
    text_add_field(text, "cluster_enabled", 0);
}

static void add_keyspace(struct text *text, const struct call *call)
{
    size_t count = server_key_count(call->server, call->session->tenant);
    size_t expiring = 0;
    for (unsigned core = 0; core < call->server->core_count; core++)
        expiring += call_keyspace(call, core)->expiring_count;
    // Tools insist on avg_ttl, which is 0 where there is no estimate.
    if (count > 0)
        text_add(text, "db0:keys=%zu,expires=%zu,avg_ttl=0\r\n", count, expiring);
}

static void add_own_clients(struct text *text, const struct call *call)
{
    uint64_t limit = call_tenant(call)->spec.connections;
    text_add_field(text, "connected_clients", call_tenant(call)->connections);
    text_add_field(text, "maxclients", limit != 0 ? limit : call->server->settings->max_clients);
    text_add_field(text, "blocked_clients", 0);
}

static void add_own_memory(struct text *text, const struct call *call)
{
    struct tenant_usage usage = tenant_usage(call->server, call->session->tenant);
    add_size(text, "used_memory", usage.memory);
    add_size(text, "maxmemory", usage.memory_limit);
    add_policy(text, call->server);
}

static void add_own_stats(struct text *text, const struct call *call)
{
    struct tenant_usage usage = tenant_usage(call->server, call->session->tenant);
    text_add_field(text, "total_connections_received", usage.logins);
    text_add_field(text, "rejected_connections", usage.refused_logins);
    text_add_field(text, "expired_keys", usage.expired);
    text_add_field(text, "evicted_keys", usage.evicted);
    text_add_field(text, "keyspace_hits", usage.hits);
    text_add_field(text, "keyspace_misses", usage.misses);
    text_add_field(text, "rate_limit", call_tenant(call)->rate);
    text_add_field(text, "throttled_commands", usage.throttled);
    text_add_field(text, "refused_commands", usage.refused);
}

typedef void section_writer(struct text *text, const struct call *call);

// A tenant is shown nothing that another's use would change.
static const struct {
    const char *title;
    section_writer *for_operator;
    section_writer *for_tenant;
} sections[] = {
    {"Server", add_server, add_server},
    {"Clients", add_clients, add_own_clients},
    {"Memory", add_memory, add_own_memory},
    {"Persistence", add_persistence, add_persistence},
    {"Stats", add_stats, add_own_stats},
    {"Replication", add_replication, add_replication},
    {"CPU", add_cpu, NULL},
    {"Network", add_network, NULL},
    {"Cluster", add_cluster, add_cluster},
    {"Keyspace", add_keyspace, add_keyspace},
};

static bool is_asked_for(const struct call *call, const char *title)
{
    for (const struct bytes *word = call->argv + 1; word < call->argv + call->argc; word++) {
        if (bytes_are_word(*word, title) || bytes_are_word(*word, "default") ||
            bytes_are_word(*word, "all") || bytes_are_word(*word, "everything"))
            return true;
    }
    return call->argc == 1;
}

static void run_info(struct call *call)
{
    struct text text = text_in_scratch(call);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        section_writer *add =
            call_is_operators(call) ? sections[i].for_operator : sections[i].for_tenant;
        if (add != NULL && is_asked_for(call, sections[i].title)) {
            text_add(&text, "%s# %s\r\n", text.length > 0 ? "\r\n" : "", sections[i].title);
            add(&text, call);
        }
    }
    reply_verbatim(&call->reply, text_bytes(&text));
}

static const struct command rows[] = {
    {"info", run_info, -1, COMMAND_ALL_STORES, .syntax = "[section ...]",
     .summary = "Reports the node's state and statistics."},
};

const struct command_family info_commands = COMMAND_FAMILY("Server", "server", rows);
