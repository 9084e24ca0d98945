// The proxy role: an engine whose keyed commands run on the nodes that the map names.
#pragma once

#include "peer/membership.h"

struct proxy;

// Takes all of its memory but the buffers, which it shares with the engine's clients.
struct proxy *proxy_create(const struct settings *settings, const struct membership *membership,
                           struct failure *failure);
// Before the engine runs.
void proxy_attach(struct proxy *proxy, struct engine *engine);
void proxy_destroy(struct proxy *proxy);
