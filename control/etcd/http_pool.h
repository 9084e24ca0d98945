// libcurl's transfers, driven by the daemon's loop.
#pragma once

#include <curl/curl.h>

#include "control/daemon/control.h"

struct http_pool;

// `done` gets the transfer's CURLOPT_PRIVATE, and must take the transfer out of the pool.
struct http_pool *http_pool_create(struct control *control,
                                   void (*done)(void *owner, CURLcode result));
// It must be empty.
void http_pool_destroy(struct http_pool *pool);
void http_pool_add(struct http_pool *pool, CURL *transfer);
// Also frees the transfer. Never call it from one of libcurl's callbacks.
void http_pool_remove(struct http_pool *pool, CURL *transfer);
