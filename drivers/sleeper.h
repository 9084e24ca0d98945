// Puts one core to sleep, and lets any thread wake it. Waking a busy core makes no system call.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sleeper {
    _Atomic int state; // the owner writes asleep and awake; anyone writes woken
    int event_fd;
};

// False, with errno set, if the process is out of files.
bool sleeper_init(struct sleeper *sleeper);
void sleeper_destroy(struct sleeper *sleeper);
// Returns once `input_fd` (-1 for none) is readable, `limit_ns` has passed, or there has been a
// wake since the last return. What the waker wrote before it is then visible.
void sleeper_sleep(struct sleeper *sleeper, int input_fd, uint64_t limit_ns);
// Safe in a signal handler.
void sleeper_wake(struct sleeper *sleeper);

// How long a core may sleep, given its own limit and a deadline on the monotonic clock.
uint64_t sleep_limit(uint64_t limit_ns, uint64_t deadline_ns);
