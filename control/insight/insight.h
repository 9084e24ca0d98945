// What the daemon knows of the traffic: it collects each core's summary every second, merges them,
// and keeps an hour. docs/insight.md describes the JSON.
#pragma once

#include <jansson.h>

#include "base/failure.h"

#define INSIGHT_DEFAULT_WINDOW 60
#define INSIGHT_MAX_WINDOW 3600
#define INSIGHT_DEFAULT_TOP 10
#define INSIGHT_MAX_TOP 100

struct insight;

struct insight_query {
    unsigned seconds;   // from 1 to INSIGHT_MAX_WINDOW
    unsigned top;       // the length of each list, from 1 to INSIGHT_MAX_TOP
    const char *tenant; // NULL for the whole box
};

// Reads `seconds`, `top` and `tenant`, each optional, from a request. `tenant` is borrowed.
bool insight_query_parse(const json_t *request, struct insight_query *query,
                         struct failure *failure);

// Each returns a new reference. The first two give NULL for a tenant that is not known.
json_t *insight_report(struct insight *insight, const struct insight_query *query,
                       struct failure *failure);
json_t *insight_history(struct insight *insight, const struct insight_query *query,
                        struct failure *failure);
json_t *insight_totals(struct insight *insight);
