#include "control/web/metrics.h"

#include <math.h>
#include <string.h>

#include "api/json_field.h"
#include "control/web/health.h"

#define MAX_NAME 128
#define MAX_LABELS 192

// A field of a reply. A name that ends in _total is a counter's.
struct metric {
    const char *field;
    const char *name;
    const char *help;
    double divisor; // to the base unit; 0 for none
};

static const struct metric status_metrics[] = {
    {"uptime_seconds", "uptime_seconds", .help = "Time since the dataplane started."},
    {"keys", "keys", .help = "Keys stored."},
    {"connected_clients", "connections", .help = "Open client connections."},
    {"used_memory", "memory_used_bytes", .help = "Memory in keys and values."},
    {"arena_memory", "memory_capacity_bytes",
     .help = "Memory for keys, their index and client buffers."},
    {"maxmemory", "memory_limit_bytes", .help = "The bound on the whole process."},
    {0},
};

static const struct metric engine_metrics[] = {
    {"total_commands_processed", "commands_total", .help = "Commands run."},
    {"total_error_replies", "error_replies_total", .help = "Replies that were errors."},
    {"total_net_input_bytes", "received_bytes_total", .help = "Bytes of requests."},
    {"total_net_output_bytes", "sent_bytes_total", .help = "Bytes of replies."},
    {"total_connections_received", "connections_accepted_total", .help = "Connections accepted."},
    {"rejected_connections", "connections_rejected_total", .help = "Connections past maxclients."},
    {"evicted_clients", "connections_evicted_total", .help = "Connections reset to make room."},
    {0},
};

static const struct metric core_metrics[] = {
    {"commands", "commands_total", .help = "Commands run for the core's connections."},
    {"busy_ns", "busy_seconds_total", "Time in turns of the loop that found work.", 1e9},
    {"silent_ms", "silent_seconds", "Time since the core's loop last turned.", 1e3},
    {0},
};

// Of the box, and of each tenant. They count from the daemon's start.
static const struct metric traffic_metrics[] = {
    {"requests", "requests_total", .help = "Requests."},
    {"bytes_in", "request_bytes_total", .help = "Bytes of requests."},
    {"bytes_out", "reply_bytes_total", .help = "Bytes of replies."},
    {"errors", "errors_total", .help = "Requests answered with an error."},
    {"hits", "hits_total", .help = "Reads that found their key."},
    {"misses", "misses_total", .help = "Reads that did not find their key."},
    {"evictions", "evictions_total", .help = "Keys evicted."},
    {"throttled", "throttled_total", .help = "Requests over a rate limit."},
    {"connections_opened", "connections_opened_total", .help = "Connections opened."},
    {"connections_refused", "connections_refused_total", .help = "Connections over a limit."},
    {0},
};

static const struct metric tenant_metrics[] = {
    {"keys", "keys", .help = "Keys stored."},
    {"memory", "memory_used_bytes", .help = "Memory in keys and values."},
    {"memory_limit", "memory_limit_bytes", .help = "The memory quota; 0 for none."},
    {"connections", "connections", .help = "Open connections."},
    {"connection_limit", "connection_limit", .help = "The most connections; 0 for no limit."},
    {"rate_limit", "rate_limit", .help = "The most requests a second; 0 for no limit."},
    {0},
};

static void family_begin(struct evbuffer *out, const char *name, const char *type, const char *help)
{
    evbuffer_add_printf(out, "# HELP shrike_%s %s\n# TYPE shrike_%s %s\n", name, help, name, type);
}

// `labels` may be "".
static void sample_write(struct evbuffer *out, const char *name, const char *labels, double value)
{
    evbuffer_add_printf(out, labels[0] != '\0' ? "shrike_%s{%s} %.16g\n" : "shrike_%s%s %.16g\n",
                        name, labels, value);
}

static void gauge_write(struct evbuffer *out, const char *name, const char *help, double value)
{
    family_begin(out, name, "gauge", help);
    sample_write(out, name, "", value);
}

// The format escapes a string's quotes, backslashes and newlines just as JSON does.
static const char *label_write(char text[MAX_LABELS], const char *label, const char *value)
{
    json_t *string = json_string(value);
    char quoted[MAX_NAME];
    size_t length = json_dumpb(string, quoted, sizeof(quoted), JSON_ENCODE_ANY);
    json_decref(string);
    if (length == 0 || length > sizeof(quoted))
        length = snprintf(quoted, sizeof(quoted), "\"\"");
    snprintf(text, MAX_LABELS, "%s=%.*s", label, (int)length, quoted);
    return text;
}

// A row is known by its `name`, or else by its place.
static const char *row_label(char text[MAX_LABELS], const char *label, json_t *row, size_t index)
{
    char number[24];
    snprintf(number, sizeof(number), "%zu", index);
    const char *name = json_string_value(json_object_get(row, "name"));
    return label_write(text, label, name != NULL ? name : number);
}

// `source` is one object, or with a `label` an array of them.
static void table_write(struct evbuffer *out, const char *prefix, const struct metric *table,
                        json_t *source, const char *label)
{
    size_t count = label != NULL ? json_array_size(source) : 1;
    for (const struct metric *metric = table; metric->field != NULL; metric++) {
        char name[MAX_NAME];
        snprintf(name, sizeof(name), "%s%s", prefix, metric->name);
        bool has_begun = false;
        for (size_t i = 0; i < count; i++) {
            json_t *row = label != NULL ? json_array_get(source, i) : source;
            json_t *value = json_object_get(row, metric->field);
            if (!json_is_number(value))
                continue;
            if (!has_begun)
                family_begin(out, name, strstr(name, "_total") ? "counter" : "gauge", metric->help);
            has_begun = true;
            char labels[MAX_LABELS];
            sample_write(out, name, label != NULL ? row_label(labels, label, row, i) : "",
                         json_number_value(value) / (metric->divisor > 0 ? metric->divisor : 1));
        }
    }
}

// A series for each member of `object`, labelled with its name.
static void members_write(struct evbuffer *out, const char *name, const char *help, json_t *object,
                          const char *label)
{
    if (json_object_size(object) > 0)
        family_begin(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
    const char *member;
    json_t *value;
    json_object_foreach(object, member, value)
    {
        char labels[MAX_LABELS];
        sample_write(out, name, label_write(labels, label, member), json_number_value(value));
    }
}

static bool is_network_gauge(const char *name)
{
    static const char *const gauges[] = {
        "net_frames_held", "arp_neighbours", "tcp_connections", "tcp_half_open",
        "tcp_time_wait",   "port_queues",    "port_buffers",    "port_buffers_in_use",
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        if (strcmp(name, gauges[i]) == 0)
            return true;
    }
    return false;
}

static void network_write(struct evbuffer *out, json_t *network)
{
    json_t *drops = json_object();
    const char *field;
    json_t *value;
    json_object_foreach(network, field, value)
    {
        if (strncmp(field, "drop_", strlen("drop_")) == 0) {
            json_object_set(drops, field + strlen("drop_"), value);
            continue;
        }
        char name[MAX_NAME];
        char help[MAX_NAME];
        snprintf(name, sizeof(name), is_network_gauge(field) ? "%s" : "%s_total", field);
        snprintf(help, sizeof(help), "%s in INFO's Network section.", field);
        table_write(out, "", (struct metric[]){{field, name, .help = help}, {0}}, network, NULL);
    }
    members_write(out, "net_drops_total", "Frames that the network stack refused.", drops,
                  "reason");
    json_decref(drops);
}

// Insight's buckets are finer than these, and each of these bounds is one of its own.
struct bounds {
    unsigned count;
    double first_us;
    double factor;
};

static const struct bounds box_bounds = {21, 1.024, 2};
static const struct bounds tenant_bounds = {6, 16.384, 8};

static void histogram_write(struct evbuffer *out, const char *name, const char *labels,
                            json_t *latency, struct bounds bounds)
{
    json_t *buckets = json_object_get(latency, "buckets");
    double total = field_number(latency, "count");
    const char *comma = labels[0] != '\0' ? "," : "";
    double below = 0;
    size_t next = 0;
    for (unsigned i = 0; i < bounds.count; i++) {
        double bound_us = bounds.first_us * pow(bounds.factor, i);
        for (json_t *bucket; (bucket = json_array_get(buckets, next)) != NULL; next++) {
            json_t *upper = json_object_get(bucket, "le_us");
            if (!json_is_number(upper) || json_number_value(upper) > bound_us * 1.001)
                break;
            below += field_number(bucket, "count");
        }
        evbuffer_add_printf(out, "shrike_%s_bucket{%s%sle=\"%.10g\"} %.16g\n", name, labels, comma,
                            bound_us / 1e6, below);
    }
    evbuffer_add_printf(out, "shrike_%s_bucket{%s%sle=\"+Inf\"} %.16g\n", name, labels, comma,
                        total);
    char part[MAX_NAME];
    snprintf(part, sizeof(part), "%s_sum", name);
    sample_write(out, part, labels, field_number(latency, "sum_us") / 1e6);
    snprintf(part, sizeof(part), "%s_count", name);
    sample_write(out, part, labels, total);
}

static void insight_write(struct evbuffer *out, json_t *totals)
{
    if (json_object_get(totals, "error") != NULL)
        return;
    json_t *tenants = json_object_get(totals, "tenants");
    table_write(out, "insight_", traffic_metrics, totals, NULL);
    table_write(out, "tenant_", traffic_metrics, tenants, "tenant");
    table_write(out, "tenant_", tenant_metrics, tenants, "tenant");
    members_write(out, "insight_findings", "Findings that are active.",
                  json_object_get(totals, "findings"), "kind");

    static const char help[] = "Time that requests spent in this box.";
    family_begin(out, "insight_latency_seconds", "histogram", help);
    histogram_write(out, "insight_latency_seconds", "", json_object_get(totals, "latency"),
                    box_bounds);
    family_begin(out, "tenant_latency_seconds", "histogram", help);
    for (size_t i = 0; i < json_array_size(tenants); i++) {
        json_t *tenant = json_array_get(tenants, i);
        char labels[MAX_LABELS];
        histogram_write(out, "tenant_latency_seconds", row_label(labels, "tenant", tenant, i),
                        json_object_get(tenant, "latency"), tenant_bounds);
    }
}

static void boxes_write(struct evbuffer *out, json_t *boxes, const char *role, const char *name)
{
    json_t *states = json_object();
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        const char *its_role;
        const char *state;
        if (json_unpack(json_array_get(boxes, i), "{s:s, s:s}", "role", &its_role, "state",
                        &state) == 0 &&
            strcmp(its_role, role) == 0)
            json_object_set_new(states, state, json_integer(field_integer(states, state) + 1));
    }
    members_write(out, name, "The cluster's boxes of this role, in each state.", states, "state");
    json_decref(states);
}

static void cluster_write(struct evbuffer *out, json_t *cluster)
{
    const char *health = json_string_value(json_object_get(cluster, "health"));
    if (json_object_get(cluster, "epoch") == NULL)
        return;
    if (health != NULL)
        gauge_write(out, "cluster_healthy", "Whether shrikectl cluster status finds nothing wrong.",
                    strcmp(health, "ok") == 0);
    gauge_write(out, "cluster_has_leader", "Whether a control daemon leads.",
                json_is_string(json_object_get(cluster, "leader")));
    gauge_write(out, "cluster_epoch", "The epoch of the latest map.",
                field_number(cluster, "epoch"));
    members_write(out, "cluster_slots", "Slots that are not at rest, by state.",
                  json_object_get(cluster, "slots"), "state");
    boxes_write(out, json_object_get(cluster, "boxes"), "node", "cluster_nodes");
    boxes_write(out, json_object_get(cluster, "boxes"), "proxy", "cluster_proxies");
}

void metrics_write(const struct metrics_sources *sources, struct evbuffer *out)
{
    struct failure failure;
    gauge_write(out, "up", "Whether the dataplane answers, and no core is stuck.",
                health_check(sources->counters, &failure));
    family_begin(out, "build_info", "gauge", "The version of the control daemon.");
    sample_write(out, "build_info", "version=\"" SHRIKE_VERSION "\"", 1);
    table_write(out, "", status_metrics, sources->status, NULL);
    table_write(out, "", engine_metrics, json_object_get(sources->counters, "statistics"), NULL);
    table_write(out, "core_", core_metrics, json_object_get(sources->counters, "cores"), "core");
    json_t *link = json_object_get(sources->counters, "link_is_up");
    if (link != NULL)
        gauge_write(out, "link_up", "Whether the DPDK port has a link.", json_is_true(link));
    network_write(out, json_object_get(sources->counters, "network"));
    insight_write(out, sources->totals);
    cluster_write(out, sources->cluster);
}
