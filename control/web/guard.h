// Who may ask the HTTP server. Its answers name keys and clients.
#pragma once

#include <event2/http.h>

#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403

// HTTP_OK, or the status to refuse with, and then `reason` is set. `token` is "" for none.
int guard_check(struct evhttp_request *request, const char *token, const char **reason);
// Headers for every reply. They keep it from other sites' scripts, frames and caches.
void guard_add_headers(struct evhttp_request *request);
