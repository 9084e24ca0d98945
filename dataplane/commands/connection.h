// What the connection commands share.
#pragma once

#include "commands/call.h"

// The Redis whose replies Shrike gives. Clients choose their commands by it.
#define REDIS_VERSION "7.0.15"

// Sets the text at `offset` in the session's labels, or replies with an error about `what`.
bool call_set_label(struct call *call, size_t offset, size_t limit, const char *what,
                    struct bytes text);

static inline bool call_set_name(struct call *call, struct bytes name)
{
    return call_set_label(call, offsetof(struct labels, name), SESSION_MAX_NAME, "Client names",
                          name);
}
