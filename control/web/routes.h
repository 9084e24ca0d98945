// What each path of the HTTP server answers. Every one only reads.
#pragma once

#include <event2/http.h>
#include <jansson.h>

#include "base/bytes.h"

#define ROUTE_MAX_OPS 4

// Either a file of the page, or an answer made from the replies to some of the daemon's ops.
struct route {
    const char *path;
    const char *content_type;

    const char *file;
    const char *file_end;

    const char *ops[ROUTE_MAX_OPS];
    // Gets a reply for each op, which may be an error. Returns the status.
    int (*write)(json_t *const *replies, struct evbuffer *body);
};

#define CONTENT_JSON "application/json"

const struct route *route_find(const char *path);
void route_write_json(const json_t *value, struct evbuffer *body);
