// One report for a whole cluster, from a summary of each box.
//
// Proxies see the real clients, so requests, keys, clients and latency come from them. Nodes hold
// the data, so hits, evictions, memory and the largest keys come from them. Nothing comes from
// both.
#pragma once

#include "control/cluster/cluster.h"
#include "control/insight/report.h"

// This box's answer, of SUMMARY_MAX_SIZE at most.
struct summary cluster_report_part(const struct ledger *ledger, const struct insight_query *query,
                                   enum role role, int64_t now_ms);
// `map` may be NULL. Returns NULL if the query names a tenant that no box knows.
json_t *cluster_report_merge(const struct box_summary *parts, size_t count,
                             const struct cluster_map *map, const struct insight_query *query);
