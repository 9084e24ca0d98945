// What a request for insight may ask. docs/insight.md describes the replies.
#pragma once

#include <jansson.h>

#include "base/failure.h"

#define INSIGHT_DEFAULT_WINDOW 60
#define INSIGHT_MAX_WINDOW 3600
#define INSIGHT_DEFAULT_TOP 10
#define INSIGHT_MAX_TOP 100

struct insight_query {
    unsigned seconds;   // from 1 to INSIGHT_MAX_WINDOW
    unsigned top;       // the length of each list, from 1 to INSIGHT_MAX_TOP
    const char *tenant; // NULL for the whole box
};

// Reads `seconds`, `top` and `tenant`, each optional, from a request. `tenant` is borrowed.
bool insight_query_parse(const json_t *request, struct insight_query *query,
                         struct failure *failure);
