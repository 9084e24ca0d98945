// The steps that allocate. They run as commands of one key, so that the executor finds their memory
// and keeps to their tenant's quota. One that replies with an error leaves its key to be removed.
#pragma once

#include "replica/effect_step.h"

// What such a command's `route` points at.
struct step_route {
    struct route route;
    const struct effect_step *step;
};

// For KIND_STRING, KIND_PUSH, KIND_EXPIRY, KIND_PIECE and KIND_RENAME.
const struct command *step_command(enum step_kind kind);
