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

bool admin_status(struct admin_call *call)
{
    const struct server *server = &call->admin->engine->server;
    json_object_set_new(call->reply, "uptime_seconds",
                        json_integer((clock_unix_ms() - server->started_ms) / 1000));
    return true;
}
