// Estimates what a write will emit, so that memory can be found before it runs.
#pragma once

#include "commands/call.h"

struct effects;

// About the most that a prepared write, or EXEC, will emit from one store, with `overhead` bytes
// for each payload.
size_t effects_room(const struct effects *effects, const struct call *call, size_t overhead);
// The same, of what it adds to the running copy of one of its slots' stores.
size_t effects_copy_room(struct effects *effects, const struct call *call, unsigned slot,
                         size_t overhead);
