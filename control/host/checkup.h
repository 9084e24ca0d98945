// Checks that a machine suits a node's settings, and says how to mend what does not.
#pragma once

#include <jansson.h>

#include "api/settings.h"

// Each adds {check, verdict, found, mend} objects to an array. A verdict is "ok", "advice" for what
// only costs speed, or "fault".
void checkup_machine(json_t *results, const struct settings *settings, bool is_running);
// `counters` is the dataplane's reply to that request, or NULL if it gave none.
void checkup_node(json_t *results, json_t *counters);
