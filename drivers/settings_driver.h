// The driver that a node's settings ask for.
#pragma once

#include "drivers/driver.h"

// Listens. Lowers `max_clients` if the system allows fewer, and sets `port` to the one in use.
struct driver *driver_create(struct settings *settings, struct failure *failure);
