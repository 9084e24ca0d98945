// Memory for connections. It comes out of the core's store as their number grows, and stays, so a
// node with few clients keeps for data what `maxclients` would need.
#pragma once

#include "engine/core.h"

// The most that a core takes for `clients`, apart from its transport.
size_t provision_limit(size_t clients);
// Keeps room for more connections than one turn of the loop can open. A store that may not evict
// could not give it later, so that one gives all at once. Between rounds; holds the core's store.
void provision(struct core *core);
