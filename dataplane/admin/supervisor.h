// Tells systemd, if that started the node, when it is ready and that no core is stuck.
#pragma once

struct engine;

void supervisor_ready(void);
// Call it at least once a second.
void supervisor_reassure(const struct engine *engine);
