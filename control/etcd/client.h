// A client of etcd's v3 JSON gateway, which never blocks.
//
// It uses one endpoint until that fails, and then the next. It logs in when it must, and repeats
// a request that surely did not run. Any other failure is the caller's to handle.
#pragma once

#include "control/daemon/control.h"

struct etcd;
struct etcd_call;

// Either `reply` or `error` is NULL. Both last until the handler returns.
typedef void etcd_handler(void *context, json_t *reply, const char *error);

struct etcd *etcd_create(struct control *control, struct failure *failure);
// Calls that are under way end with an error, and their handlers must start or cancel no other.
void etcd_destroy(struct etcd *etcd);

// Both take `body`, and return before the handler is first called. `method` is such as "kv/txn".
// The handler, which may be NULL, is called once.
struct etcd_call *etcd_ask(struct etcd *etcd, const char *method, json_t *body, unsigned timeout_ms,
                           etcd_handler *handle, void *context);
// The handler gets each message, and last of all an error.
struct etcd_call *etcd_watch(struct etcd *etcd, json_t *body, etcd_handler *handle, void *context);
// For a call that has not had its last answer, or NULL. Its handler is not called again.
void etcd_cancel(struct etcd_call *call);
