// The dataplane's admin socket. It is served on the main thread, which keeps off the polling cores.
#pragma once

#include <sched.h>
#include <signal.h>

#include "admin/insight_ops.h"
#include "api/message.h"
#include "api/runtime.h"
#include "api/settings.h"

struct driver;
struct engine;
struct membership;
struct proxy;

// What ops work on.
struct admin {
    struct settings *settings;
    struct engine *engine; // engine/core.h has its `server`
    struct driver *driver;
    struct membership *membership;                                      // NULL on a lone node
    struct proxy *proxy;                                                // NULL on any node
    void (*fill_report)(void *reporter, struct cluster_report *report); // for a cluster's node
    void *reporter;
    char **argv;
    json_t *started; // from configuration_describe

    cpu_set_t cpus; // that the process started with
    bool is_listening;
    struct runtime_listener listener;
    struct insight_reading insight;
};

// The most that the socket's buffers and JSON take.
size_t admin_memory(const struct settings *settings);
// Before the driver exists: takes the `runtime-dir`, if one is set.
bool admin_open(struct admin *admin, struct failure *failure);
// Once the cores run: takes a default folder otherwise. Without one, the node still serves.
void admin_start(struct admin *admin);
void admin_close(struct admin *admin);
// Answers requests until one of the signals comes. They must be blocked. Fails if the port dies.
bool admin_serve(struct admin *admin, const sigset_t *stop_signals, struct failure *failure);
