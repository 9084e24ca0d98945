// Insight as JSON: see docs/insight.md. Each function returns a new reference.
#pragma once

#include "control/insight/insight.h"
#include "control/insight/ledger.h"

extern const char *const report_counter_names[SUMMARY_COUNTER_COUNT];

// The ledger has the query's tenant, if it names one.
json_t *report_window(const struct ledger *ledger, const struct insight_query *query,
                      int64_t now_ms);
json_t *report_history(const struct ledger *ledger, const struct insight_query *query,
                       int64_t now_ms);
json_t *report_totals(const struct ledger *ledger, int64_t now_ms);

// A report without its peak and findings.
json_t *report_digest(struct digest *digest, struct window window,
                      const struct insight_query *query);
// An account's counters, rates and gauges, and its share of `whole`'s requests.
json_t *report_account(const struct account *account, const struct account *whole,
                       struct window window);
json_t *report_item(const struct item *item, const struct account *whole);
// Null for the box, and for a tenant that was removed.
json_t *report_tenant_name(const struct account *account);
// Null if `whole` is 0.
json_t *report_ratio(uint64_t part, uint64_t whole);
