// The node's config file, as the daemon reads and changes it.
#pragma once

#include "control/daemon/exchange.h"

// The file's path, or "" if the node has none.
const char *config_path(const struct control *control);
