// What commands know of the node.
#pragma once

#include "api/settings.h"
#include "api/slot.h"
#include "base/clock.h"
#include "commands/journal.h"
#include "commands/passwords.h"
#include "commands/session.h"
#include "commands/slowlog.h"
#include "commands/table.h"
#include "commands/tenants.h"
#include "store/store.h"

// Each statistic of a core, under its name in INFO.
#define CORE_STATISTICS(X)                                                         \
    X(total_connections_received)                                                  \
    X(rejected_connections)                                                        \
    X(total_commands_processed)                                                    \
    X(total_error_replies)                                                         \
    X(total_net_input_bytes)                                                       \
    X(total_net_output_bytes)                                                      \
    X(evicted_clients)      /* dropped for buffers or a place that others need */  \
    X(ignored_datagrams)    /* held no command */                                  \
    X(unanswered_datagrams) /* ran, but no frame was free for the reply */         \
    X(handed_over_commands) /* passed in a batch to another core's store */        \
    X(retried_forwards)     /* by a proxy, after a refusal or a lost link */       \
    X(failed_forwards)      /* that a proxy answered with TRYAGAIN or UNCERTAIN */ \
    X(busy_ns)              /* in turns of the loop that found work */

struct core_statistics {
#define DECLARE_COUNTER(name) struct counter name;
    CORE_STATISTICS(DECLARE_COUNTER)
#undef DECLARE_COUNTER
};

struct server_core {
    _Alignas(CACHE_LINE) struct core_statistics statistics;
    // The longest round of commands or slice of background work. Any core may set it to 0.
    struct counter longest_slice_us;
    struct counter buffer_bytes;     // that its clients held at its last tick
    struct counter last_tick_ns;     // shows that its loop still turns
    struct counter lingering_slots;  // that it still has, though the map has taken them
    struct core_statistics at_reset; // by CONFIG RESETSTAT; guarded by this core's store
    struct transport *transport;
    LIST_HEAD(, session) sessions; // guarded by this core's store
    _Atomic bool has_killed;       // set after a session's `killed`; then wake the transport
    struct label_pool labels;
};

struct text;

struct server {
    unsigned core_count;
    uint64_t seed; // of every store's index
    struct settings *settings;
    struct journal *journal;
    struct store *stores[SETTINGS_MAX_CORES];
    struct command_table commands;
    int64_t started_ms;
    // For INFO on a cluster's node, with all stores held.
    void (*describe_replica)(const void *replica, struct text *text);
    const void *replica;

    _Alignas(CACHE_LINE) _Atomic uint64_t last_session_id;
    _Atomic uint64_t session_count;
    struct server_core cores[SETTINGS_MAX_CORES];
    struct slowlog slowlog;
    struct tenant_table tenants;
    struct passwords passwords;
    struct key_totals totals_at_reset; // by CONFIG RESETSTAT; guarded by all stores
};

// How long ago a core's loop last turned. Safe from any thread.
static inline int64_t server_core_silent_ms(const struct server *server, unsigned core)
{
    uint64_t tick_ns = counter_read(&server->cores[core].last_tick_ns);
    return tick_ns > 0 ? (int64_t)((clock_monotonic_ns() - tick_ns) / NS_PER_MS)
                       : clock_unix_ms() - server->started_ms;
}

// The core whose store holds a key.
static inline unsigned server_core_of(const struct server *server, struct bytes key)
{
    return server->core_count == 1 ? 0 : slot_of_key(key) * server->core_count / SLOT_COUNT;
}

static inline struct key server_key(const struct server *server, unsigned tenant, struct bytes name)
{
    return keyspace_key(&server->stores[server_core_of(server, name)]->keyspaces[tenant], name);
}

static inline store_set server_all_stores(const struct server *server)
{
    return UINT64_MAX >> (64 - server->core_count);
}

// In a cluster, only those of the slots that the node leads. All stores are held.
static inline size_t server_key_count(const struct server *server, unsigned tenant)
{
    size_t count = 0;
    for (unsigned core = 0; core < server->core_count; core++)
        count += keyspace_led_count(&server->stores[core]->keyspaces[tenant]);
    return count;
}
