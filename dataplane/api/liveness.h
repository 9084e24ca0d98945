// When a core counts as stuck, for systemd's watchdog and for the daemon's health check alike.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Even a sleeping core turns its loop every 100 ms. scripts/packaging/alerts.yml has this too.
#define CORE_STUCK_MS 2000

static inline bool core_is_stuck(int64_t silent_ms)
{
    return silent_ms >= CORE_STUCK_MS;
}
