#include "admin/supervisor.h"

#include <systemd/sd-daemon.h>

#include "engine/core.h"

#define STUCK_MS 1000

void supervisor_ready(void)
{
    sd_notify(0, "READY=1");
}

void supervisor_reassure(const struct engine *engine)
{
    bool all_turn = true;
    for (unsigned core = 0; core < engine->server.core_count; core++)
        all_turn &= server_core_silent_ms(&engine->server, core) < STUCK_MS;
    if (all_turn)
        sd_notify(0, "WATCHDOG=1");
}
