// The driver that a node's settings ask for.
#pragma once

#include "drivers/driver.h"

// Listens. Lowers `max_clients` if the system allows fewer, and sets `port` to the one in use.
// With `will_lend`, the caller gives the transports memory for connections as they open.
struct driver *driver_create(struct settings *settings, bool will_lend, struct failure *failure);
