// What the node is, and how it is doing.
#include <unistd.h>

#include "admin/ops.h"
#include "base/clock.h"
#include "drivers/driver.h"
#include "engine/core.h"

// The attachment is the working folder and then each argument, all ending in a zero byte.
bool admin_hello(struct admin_call *call)
{
    struct admin *admin = call->admin;
    char folder[PATH_MAX];
    if (getcwd(folder, sizeof(folder)) == NULL)
        strcpy(folder, "/");
    size_t size = strlen(folder) + 1;
    for (char **word = admin->argv; *word != NULL; word++)
        size += strlen(*word) + 1;
    char *at = admin_attach(call, size);
    if (at == NULL)
        return false;
    at = stpcpy(at, folder) + 1;
    for (char **word = admin->argv; *word != NULL; word++)
        at = stpcpy(at, *word) + 1;

    char address[ENDPOINT_MAX_TEXT];
    endpoint_format(&admin->driver->endpoint, address);
    json_object_update_new(call->reply, json_pack("{s:s, s:i, s:s, s:b}", "version", SHRIKE_VERSION,
                                                  "pid", getpid(), "address", address,
                                                  "default_folder", admin->listener.is_default));
    return true;
}

// It holds no store, so it answers even if a core is stuck.
bool admin_status(struct admin_call *call)
{
    const struct server *server = &call->admin->engine->server;
    const struct settings *settings = server->settings;
    uint64_t keys = 0;
    uint64_t used = 0;
    for (unsigned number = 0; number <= server->tenants.count; number++) {
        struct tenant_usage usage = tenant_usage(
            server, number == 0 ? TENANT_DEFAULT : server->tenants.by_name[number - 1]);
        keys += usage.keys;
        used += usage.memory;
    }
    uint64_t capacity = 0;
    uint64_t requests = 0;
    for (unsigned core = 0; core < server->core_count; core++) {
        const struct arena *arena = &server->stores[core]->arena;
        capacity += arena_capacity(arena);
        requests += counter_read(&server->cores[core].statistics.total_commands_processed);
    }
    char address[ENDPOINT_MAX_TEXT];
    endpoint_format(&call->admin->driver->endpoint, address);
    json_object_update_new(
        call->reply,
        json_pack("{s:s, s:i, s:s, s:s, s:s, s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:i}",
                  "version", SHRIKE_VERSION, "pid", getpid(), "address", address, "role",
                  settings->role == ROLE_PROXY ? "proxy" : "node", "transport",
                  server->cores[0].transport->ops->name, "cores", server->core_count,
                  "uptime_seconds", (clock_unix_ms() - server->started_ms) / 1000, "keys", keys,
                  "used_memory", used, "arena_memory", capacity, "maxmemory", settings->memory,
                  "connected_clients", atomic_load(&server->session_count), "maxclients",
                  settings->max_clients, "requests", requests, "tenants", server->tenants.count));
    json_object_set_new(call->reply, "default_user",
                        json_string(server->tenants.is_default_open ? "open"
                                    : default_is_shut(server)       ? "shut"
                                                                    : "password"));
    return true;
}
