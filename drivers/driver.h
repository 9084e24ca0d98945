// What carries a program's streams: a transport for each core, on kernel sockets or a DPDK port.
//
//   socket_driver_create or dpdk_driver_create -> driver_start -> driver_join -> driver_destroy
#pragma once

#include <pthread.h>

#include "api/settings.h"
#include "base/transport.h"

#define DRIVER_STACK_SIZE ((size_t)1 << 20)

typedef void core_main(void *context, unsigned core);

struct capture;

struct driver_thread {
    struct driver *driver;
    pthread_t id;
};

struct driver {
    struct core_list cores;
    struct transport *transports[SETTINGS_MAX_CORES];
    union endpoint endpoint; // where clients connect, if the driver listens
    size_t max_streams;      // what was asked for, or fewer if the system allows no more
    size_t late_memory;      // bytes that may become resident after the driver is created
    size_t lent_memory;      // the most that its transports take through `add_page`
    struct capture *capture; // NULL on kernel sockets

    // Set by each kind of driver. `attach` is called on every core's thread, and may be NULL.
    void (*attach)(struct driver *driver, unsigned core);
    void (*destroy)(struct driver *driver);
    // For the main thread, and NULL without a port: see port.h.
    bool (*tend)(struct driver *driver, struct failure *failure);
    bool (*link_is_up)(struct driver *driver);

    core_main *main;
    void *context;
    struct driver_thread threads[SETTINGS_MAX_CORES];
};

// Whether this process may run on each of the CPUs, whether or not it does now.
bool driver_check_cores(const struct core_list *cores, struct failure *failure);
// Pins the calling thread to one CPU.
void driver_pin(unsigned cpu);
// Runs `main` on a thread for each core, pinned to its CPU. The threads block all signals.
void driver_start(struct driver *driver, core_main *main, void *context);
void driver_join(struct driver *driver);

// Also ends the streams that are left, and returns their chunks to their pools.
static inline void driver_destroy(struct driver *driver)
{
    driver->destroy(driver);
}
