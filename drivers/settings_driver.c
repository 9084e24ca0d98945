#include "drivers/settings_driver.h"

#include <sys/param.h>

#include "drivers/dpdk_driver.h"
#include "drivers/socket_driver.h"

// For streams that are closing, and for telling a client that there are too many.
#define SPARE_STREAMS 128

static size_t spare_streams(const struct settings *settings)
{
    return SPARE_STREAMS + settings->cores.count * settings_links_per_core(settings);
}

static struct driver *create_on_sockets(const struct settings *settings, struct failure *failure)
{
    struct socket_options options = {
        .cores = settings->cores,
        .listen = &settings->listen_endpoint,
        .max_streams = settings->max_clients + spare_streams(settings),
    };
    return socket_driver_create(&options, failure);
}

static struct driver *create_on_dpdk(const struct settings *settings, bool will_lend,
                                     struct failure *failure)
{
    struct dpdk_options options = {
        .cores = settings->cores,
        .device = settings->device[0] != '\0' ? settings->device : NULL,
        .address = settings->address,
        .gateway = settings->gateway,
        .vlan = (uint16_t)settings->vlan,
        .mtu = (uint16_t)settings->mtu,
        .listen_port = (uint16_t)settings->port,
        .max_streams = settings->max_clients + spare_streams(settings),
        .own_streams = will_lend ? SPARE_STREAMS + settings_links_per_core(settings) : 0,
        .udp_port = settings->udp_allow.count > 0 ? (uint16_t)settings->port : 0,
        .udp_sources = settings->udp_allow,
        .has_telemetry = true,
        .verbose = settings->verbose,
    };
    return dpdk_driver_create(&options, failure);
}

struct driver *driver_create(struct settings *settings, bool will_lend, struct failure *failure)
{
    struct driver *driver = settings->listen[0] != '\0'
                                ? create_on_sockets(settings, failure)
                                : create_on_dpdk(settings, will_lend, failure);
    if (driver != NULL) {
        size_t allowed =
            driver->max_streams - MIN(spare_streams(settings), driver->max_streams / 2);
        settings->max_clients = MIN(settings->max_clients, allowed);
        settings->port = endpoint_port(&driver->endpoint);
    }
    return driver;
}
