// The latest slow commands of all cores, in fixed memory. A tenant sees its own, and the operator
// all. A full log drops the oldest of whichever tenant has most.
#pragma once

#include "api/settings.h"
#include "api/tenant.h"
#include "base/lock.h"
#include "commands/session.h"

#define SLOWLOG_ARGUMENT_SPACE 1280

struct slow_command {
    int64_t id;
    int64_t own_id; // among its tenant's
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
    int64_t next_id;
    size_t count;
    // The first `count` are in use, oldest first. The rest name the free entries.
    struct slow_place {
        uint16_t entry;
        uint16_t tenant;
    } order[SETTINGS_MAX_SLOWLOG];
    uint16_t counts[TENANT_MAX_COUNT];
    int64_t next_own_ids[TENANT_MAX_COUNT];
    struct slow_command entries[SETTINGS_MAX_SLOWLOG];
};

void slowlog_init(struct slowlog *log);
// For a tenant that is removed.
void slowlog_forget(struct slowlog *log, unsigned tenant);
// Records a command that has just ended, if it was slow.
void slowlog_consider(const struct call *call, uint64_t started_ns);
