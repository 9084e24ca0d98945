// Whether the dataplane serves.
#pragma once

#include <jansson.h>

#include "base/failure.h"

// Takes the reply to the `counters` op. False if that is an error, or shows a core that is stuck.
bool health_check(const json_t *counters, struct failure *failure);
