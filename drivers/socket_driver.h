// Transports on the kernel's TCP sockets, IPv4 and IPv6. They need no privileges.
#pragma once

#include "drivers/driver.h"

struct socket_options {
    struct core_list cores;
    const union endpoint *listen; // NULL to connect only
    size_t max_streams;           // over all cores; the open-file limit may allow fewer
};

struct driver *socket_driver_create(const struct socket_options *options, struct failure *failure);
