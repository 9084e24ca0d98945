// The requests that the dataplane answers. Each runs to its end on the admin thread, one at a time.
#pragma once

#include "admin/admin.h"

// A request's JSON may be this long. Anything larger belongs in its attachment.
#define ADMIN_MAX_JSON ((size_t)16 << 10)

struct admin_call {
    struct admin *admin;
    struct message request;
    json_t *reply;          // an empty object, for the op to fill
    struct failure failure; // the reply, if the op returns false

    char *attachment;
    size_t attachment_size; // an op may lower it after admin_attach
    size_t attachment_room; // what admin_memory has left
};

// Gives the reply an attachment, for the op to fill. NULL, with `failure` set, past the room.
void *admin_attach(struct admin_call *call, size_t size);

// X(op, function)
// clang-format off
#define ADMIN_OPS(X) \
    X("hello", admin_hello) \
    X("config.get", admin_config_get) \
    X("config.apply", admin_config_apply) \
    X("tenant.apply", admin_tenant_apply) \
    X("tenants.get", admin_tenants_get) \
    X("status", admin_status) \
    X("insight.seal", admin_insight_seal) \
    X("insight.collect", admin_insight_collect) \
    X("insight.largest", admin_insight_largest) \
    X("log", admin_log) \
    X("cluster.report", admin_cluster_report) \
    X("cluster.set-map", admin_cluster_set_map) \
    X("cluster.set-shared", admin_cluster_set_shared) \
    X("cluster.get-shared", admin_cluster_get_shared) \
    X("cluster.get-map", admin_cluster_get_map) \
    X("capture.start", admin_capture_start) \
    X("capture.read", admin_capture_read) \
    X("counters", admin_counters)

// clang-format on

#define DECLARE_OP(op, function) bool function(struct admin_call *call);
ADMIN_OPS(DECLARE_OP)
#undef DECLARE_OP

bool admin_dispatch(struct admin_call *call);
