// What the admin thread remembers between the daemon's requests for insight.
#pragma once

#include "api/settings.h"
#include "insight/collector.h"

// A tenant's counters when they were last collected.
struct counted_tenant {
    uint64_t generation;
    uint64_t counters[SUMMARY_COUNTER_COUNT - COUNT_HITS];
};

// Starts zeroed.
struct insight_reading {
    int64_t sealed_ms; // 0 before the first time
    uint64_t unread_cores;
    struct collector collectors[SETTINGS_MAX_CORES];
    struct counted_tenant tenants[TENANT_MAX_COUNT];
};
