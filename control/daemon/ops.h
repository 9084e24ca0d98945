// The requests that the daemon answers.
#pragma once

#include "control/daemon/exchange.h"

// X(op, function)
// clang-format off
#define CONTROL_OPS(X) \
    X("status", op_status) \
    X("cluster-status", op_cluster_status) \
    X("cluster-glance", op_cluster_glance) \
    X("cluster-change", op_cluster_change) \
    X("config.get", op_config_get) \
    X("config.set", op_config_set) \
    X("config.check", op_config_check) \
    X("config.reload", op_config_reload) \
    X("tenant.list", op_tenant_list) \
    X("tenant.change", op_tenant_change) \
    X("insight", op_insight) \
    X("insight.history", op_insight_history) \
    X("insight.totals", op_insight_totals) \
    X("insight.cluster", op_insight_cluster) \
    X("log", exchange_forward) \
    X("capture.start", exchange_forward) \
    X("capture.read", exchange_forward) \
    X("counters", exchange_forward)

// clang-format on

#define DECLARE_OP(op, function) void function(struct exchange *exchange);
CONTROL_OPS(DECLARE_OP)
#undef DECLARE_OP
