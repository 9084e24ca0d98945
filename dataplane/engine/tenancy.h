// Changing a node's tenants. One thread that is not a core's calls these, before or while the cores
// run. It holds the stores briefly for each tenant that changes.
#pragma once

#include "api/tenant.h"

struct engine;

// Makes the tenants those of the list, whose names are valid and distinct. One that is gone, or has
// a new generation, loses its keys and its connections. A new password closes its connections.
void engine_apply_tenants(struct engine *engine, const struct tenant_list *list);
// Allows each tenant the part of its memory quota that `slots` is of SLOT_COUNT.
void engine_set_quota_share(struct engine *engine, unsigned slots);
