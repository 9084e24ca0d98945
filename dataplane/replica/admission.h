// Lets a request run only if this node serves all of its slots, and can record what it does.
#pragma once

#include "replica/shard.h"

// A role's `prefetch` and `execute`.
void admission_prefetch(struct core_role *role, struct request *const *requests, size_t count);
bool admission_execute(struct core_role *role, const struct request *request,
                       struct byte_queue *out);
