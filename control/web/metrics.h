// Prometheus's text format. Labels come only from fixed lists, core numbers and tenants' names,
// never from keys or clients, so the number of series is bounded.
#pragma once

#include <event2/buffer.h>
#include <jansson.h>

// Replies of the daemon's ops. The metrics of one that failed are left out.
struct metrics_sources {
    json_t *counters;
    json_t *status;
    json_t *totals;
    json_t *cluster;
};

void metrics_write(const struct metrics_sources *sources, struct evbuffer *out);
