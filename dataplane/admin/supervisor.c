#include "admin/supervisor.h"

#include <systemd/sd-daemon.h>

#include "api/liveness.h"
#include "engine/core.h"

void supervisor_ready(void)
{
    sd_notify(0, "READY=1");
}

void supervisor_reassure(const struct engine *engine)
{
    bool all_turn = true;
    for (unsigned core = 0; core < engine->server.core_count; core++)
        all_turn &= !core_is_stuck(server_core_silent_ms(&engine->server, core));
    if (all_turn)
        sd_notify(0, "WATCHDOG=1");
}
