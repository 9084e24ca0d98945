// What a proxy needs to finish an LMERGE whose lists are on several nodes.
#pragma once

#include "resp/reply.h"

#define LMERGE_MAX_COUNT 32000

// The reply to LMERGE, which is an error if there are more IDs than its limit.
void reply_merged_ids(struct reply *reply, const int64_t *ids, size_t count);
