#include "control/web/routes.h"

#include <event2/buffer.h>

#include "api/message.h"
#include "control/web/health.h"
#include "control/web/metrics.h"

// From page.s.
extern const char page_html[], page_html_end[], page_style[], page_style_end[], page_icon[],
    page_icon_end[], page_main[], page_main_end[], page_charts[], page_charts_end[], page_format[],
    page_format_end[], page_tables[], page_tables_end[], page_chart_library[],
    page_chart_library_end[];

#define CONTENT_SCRIPT "text/javascript; charset=utf-8"
#define FILE_OF(name) .file = (name), .file_end = name##_end

static int append(const char *text, size_t size, void *body)
{
    return evbuffer_add(body, text, size);
}

void route_write_json(const json_t *value, struct evbuffer *body)
{
    json_dump_callback(value, append, body, JSON_COMPACT | JSON_REAL_PRECISION(12));
    evbuffer_add(body, "\n", 1);
}

static int write_reply(json_t *const *replies, struct evbuffer *body)
{
    route_write_json(replies[0], body);
    return json_object_get(replies[0], "error") == NULL ? HTTP_OK : HTTP_SERVUNAVAIL;
}

// The daemon has the history itself, so only its parameters can fail a request.
static int write_insight(json_t *const *replies, struct evbuffer *body)
{
    return write_reply(replies, body) == HTTP_OK ? HTTP_OK : HTTP_BADREQUEST;
}

static int write_health(json_t *const *replies, struct evbuffer *body)
{
    struct failure failure;
    bool is_healthy = health_check(replies[0], &failure);
    json_t *verdict = is_healthy ? json_object() : message_failure(failure.text);
    json_object_set_new(verdict, "healthy", json_boolean(is_healthy));
    route_write_json(verdict, body);
    json_decref(verdict);
    return is_healthy ? HTTP_OK : HTTP_SERVUNAVAIL;
}

static int write_metrics(json_t *const *replies, struct evbuffer *body)
{
    metrics_write(&(struct metrics_sources){replies[0], replies[1], replies[2], replies[3]}, body);
    return HTTP_OK;
}

static const struct route routes[] = {
    {"/", "text/html; charset=utf-8", FILE_OF(page_html)},
    {"/style.css", "text/css; charset=utf-8", FILE_OF(page_style)},
    {"/icon.svg", "image/svg+xml", FILE_OF(page_icon)},
    {"/main.js", CONTENT_SCRIPT, FILE_OF(page_main)},
    {"/charts.js", CONTENT_SCRIPT, FILE_OF(page_charts)},
    {"/format.js", CONTENT_SCRIPT, FILE_OF(page_format)},
    {"/tables.js", CONTENT_SCRIPT, FILE_OF(page_tables)},
    {"/chart.min.js", CONTENT_SCRIPT, FILE_OF(page_chart_library)},

    {"/health", CONTENT_JSON, .ops = {"counters"}, write_health},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8",
     .ops = {"counters", "status", "insight.totals", "cluster-glance"}, write_metrics},
    {"/api/status", CONTENT_JSON, .ops = {"status"}, write_reply},
    {"/api/counters", CONTENT_JSON, .ops = {"counters"}, write_reply},
    {"/api/insight", CONTENT_JSON, .ops = {"insight"}, write_insight},
    {"/api/history", CONTENT_JSON, .ops = {"insight.history"}, write_insight},
    {"/api/totals", CONTENT_JSON, .ops = {"insight.totals"}, write_reply},
    {"/api/cluster", CONTENT_JSON, .ops = {"cluster-status"}, write_reply},
    {"/api/cluster/insight", CONTENT_JSON, .ops = {"insight.cluster"}, write_reply},
};

const struct route *route_find(const char *path)
{
    for (size_t i = 0; path != NULL && i < COUNT_OF(routes); i++) {
        if (strcmp(path, routes[i].path) == 0)
            return &routes[i];
    }
    return NULL;
}
