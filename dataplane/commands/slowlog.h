// The latest slow commands of all cores, in fixed memory.
#pragma once

#include "api/settings.h"
#include "base/lock.h"
#include "commands/session.h"

#define SLOWLOG_ARGUMENT_SPACE 1280

struct slow_command {
    int64_t unix_seconds;
    int64_t microseconds;
    union endpoint peer;
    char client_name[SESSION_MAX_NAME + 1];
    uint16_t argument_count;
    uint16_t argument_length;
    char arguments[SLOWLOG_ARGUMENT_SPACE]; // as bulk strings
};

struct slowlog {
    _Alignas(CACHE_LINE) struct lock lock; // guards the rest; no other is taken while it is held
    int64_t first_id;
    int64_t next_id;
    struct slow_command ring[SETTINGS_MAX_SLOWLOG];
};

// Records a command that has just ended, if it was slow.
void slowlog_consider(const struct call *call, uint64_t started_ns);
