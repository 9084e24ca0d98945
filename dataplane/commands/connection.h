// What the connection commands share.
#pragma once

#include "commands/call.h"

// The Redis whose replies Shrike gives. Clients choose their commands by it.
#define REDIS_VERSION "7.0.15"

#define ERROR_CLIENT_NAME "ERR Client names cannot contain spaces, newlines or special characters."

// Whether `label` may be one of a session's names. Otherwise replies, with `error` for a bad byte.
bool call_check_label(struct call *call, struct bytes label, size_t limit, const char *error);

static inline void label_set(char *to, struct bytes label)
{
    *(char *)mempcpy(to, label.data, label.length) = '\0';
}
