// A bound on an HTTP server's connections, which libevent 2.1 does not have. Past it the oldest
// is closed, so that idle connections cannot lock out a health check.
#pragma once

#include <event2/http.h>

#define CONNECTIONS_MAX 64

struct connections {
    unsigned count;
    struct evhttp_connection *open[CONNECTIONS_MAX]; // oldest first
};

// `connections` starts zeroed, and must outlive `http`.
void connections_limit(struct connections *connections, struct evhttp *http);
