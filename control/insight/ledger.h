// All that the daemon knows of its box's traffic. It does no I/O, and time is passed in.
#pragma once

#include "api/settings.h"
#include "control/insight/archive.h"
#include "control/insight/findings.h"
#include "control/insight/series.h"

// A tenant has a point for each second for this long, and coarser ones for the rest of the hour.
#define LEDGER_FINE_SECONDS 300

struct tenant_book {
    char name[TENANT_MAX_NAME + 1];
    struct traffic total;
    struct series by_second;
    struct series by_half_minute;
};

struct ledger {
    int64_t since; // Unix seconds; both 0 before the first interval
    int64_t latest;
    struct archive archive;
    struct summary gauges;                      // the latest
    struct summary largest[SETTINGS_MAX_CORES]; // from each core's latest sweep
    struct traffic total;
    struct series by_second;
    size_t tenant_count;
    struct tenant_book *tenants[TENANT_MAX_COUNT]; // those that exist now, in order of name
    struct findings findings;
    bool has_quota_shares; // as a cluster's node has
};

struct ledger *ledger_create(void);
void ledger_destroy(struct ledger *ledger);

// `summaries` is all that the dataplane gave for an interval.
void ledger_add(struct ledger *ledger, int64_t from_ms, int64_t to_ms, struct bytes summaries);
// An empty summary forgets that core's keys.
void ledger_set_largest(struct ledger *ledger, unsigned core, struct bytes summary);

// NULL if there is no such tenant.
struct tenant_book *ledger_tenant(const struct ledger *ledger, const char *name);
// The finest series that covers that many seconds. `tenant` is NULL for the box.
const struct series *ledger_series(const struct ledger *ledger, const char *tenant,
                                   unsigned seconds);

struct window {
    int64_t from;
    int64_t to;
};

// Where reports end: with the latest interval, unless the dataplane has stopped giving them.
int64_t ledger_now(const struct ledger *ledger, int64_t now_ms);
// Absorbs the traffic of the seconds before `to`, the gauges and the largest keys. Returns the time
// that the traffic covers, which goes back to the start of a period.
struct window ledger_read(const struct ledger *ledger, int64_t to, unsigned seconds,
                          const struct intake *intake, struct digest *digest);
// The memory that its history takes.
size_t ledger_bytes(const struct ledger *ledger);
