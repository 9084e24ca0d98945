// The simulation's time and chance. The program is linked so that the dataplane's clocks, sleeps
// and random bytes all come from here, which makes a run depend on its seed alone.
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/compiler.h"

// How one machine's clocks differ from true time.
struct skew {
    uint64_t monotonic_offset_ns;
    int64_t unix_offset_ns;
    int drift_per_mille;
};

void world_start(uint64_t seed, bool is_traced);
uint64_t world_now_ns(void);
void world_pass(uint64_t ns);
// Code reads this machine's clocks from now on. Each reading takes a little time.
void world_use_clocks(const struct skew *skew);
// What happens while code sleeps, as it does to wait for another thread.
void world_on_sleep(void (*run)(void *context), void *context);

uint64_t world_below(uint64_t bound);
bool world_one_in(uint64_t count);
uint64_t world_between_ms(uint64_t least_ms, uint64_t most_ms); // in nanoseconds

void world_trace(const char *format, ...) PRINTF_LIKE(1);
// Says how to replay the run, and exits.
_Noreturn void world_fail(const char *format, ...) PRINTF_LIKE(1);
