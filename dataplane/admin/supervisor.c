#include "admin/supervisor.h"

#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "engine/core.h"

#define CALLS_IN_A_PERIOD 4

void supervisor_ready(void)
{
    sd_notify(0, "READY=1");
}

int supervisor_reassure(const struct engine *engine)
{
    uint64_t period_us;
    if (sd_watchdog_enabled(0, &period_us) <= 0)
        return -1;
    int64_t interval_ms = (int64_t)(period_us * NS_PER_US / NS_PER_MS / CALLS_IN_A_PERIOD);
    bool all_turn = true;
    for (unsigned core = 0; core < engine->server.core_count; core++)
        all_turn &= server_core_silent_ms(&engine->server, core) < interval_ms;
    if (all_turn)
        sd_notify(0, "WATCHDOG=1");
    return (int)interval_ms;
}
