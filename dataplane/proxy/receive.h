// Matches what a node sends with the jobs on its link. A link is always read, whether or not its
// clients read, so that none of them can hold up the others.
#pragma once

#include "proxy/state.h"

// May reset a client that holds many buffers and does not read.
void link_receive(struct proxy_core *self, struct link *link, struct bytes bytes);
