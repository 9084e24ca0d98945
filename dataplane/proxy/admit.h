// Decides what becomes of each request: it is forwarded, runs on the proxy, or waits.
#pragma once

#include "proxy/state.h"

void admit_init(struct proxy_core *self);
// The role's `run`.
enum step admit_request(struct core_role *role, struct client *client, unsigned index);
