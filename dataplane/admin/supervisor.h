// Tells systemd, if that started the node, when it is ready and that no core is stuck.
#pragma once

struct engine;

void supervisor_ready(void);
// Returns the most milliseconds until the next call, or -1 if nobody watches.
int supervisor_reassure(const struct engine *engine);
