// The control daemon: one thread and one event loop, shared by its modules.
#pragma once

#include <event2/event.h>

#include "api/message.h"
#include "api/runtime.h"
#include "api/settings.h"
#include "control/common/allocate.h"

struct control {
    struct event_base *events;
    struct settings *settings; // the dataplane's flags and file, then the daemon's own flags
    struct runtime_listener listener;
    char **argv; // that `settings` came from
    int64_t started_ms;
    struct tenant_storage *tenant_storage;
    const char *http_url; // as in "http://127.0.0.1:9479/"; NULL if the server is off

    // Each part's own state.
    struct dataplane *dataplane;
    struct peers *peers;
    struct cluster *cluster; // NULL on a lone node
    struct web *web;
    struct insight *insight;
    struct config *config;
};

// Any of these may be NULL. Modules start in the table's order, before the dataplane connects,
// and stop in reverse, after every request to the dataplane has been answered.
struct control_module {
    bool (*start)(struct control *control, struct failure *failure);
    // Must finish the exchanges that the module still holds.
    void (*stop)(struct control *control);
    // To a new dataplane, or to the same one again with no `gone` between.
    void (*connected)(struct control *control);
    // It has ended. Never called because it is slow, or because the daemon stops.
    void (*gone)(struct control *control);
};

// X(a struct control_module)
// clang-format off
#define CONTROL_MODULES(X) \
    X(peers_module) \
    X(config_module) \
    X(cluster_module) \
    X(insight_module) \
    X(web_module)

// clang-format on

#define DECLARE_MODULE(name) extern const struct control_module name;
CONTROL_MODULES(DECLARE_MODULE)
#undef DECLARE_MODULE

// If one fails, stops those before it.
bool modules_start(struct control *control, struct failure *failure);
void modules_stop(struct control *control);
void modules_tell(struct control *control, bool is_connected);

// Gets a reply, which lasts until it returns. See message_error.
typedef void reply_handler(void *context, const struct message *reply);

// A line on standard error, for what no request is there to hear.
void control_log(const char *format, ...) PRINTF_LIKE(1);
