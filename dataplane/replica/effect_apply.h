// Applies payloads, which come from the network and may be anything. A key that cannot be kept
// equal to the primary's, as for lack of memory, is removed.
#pragma once

#include "replica/effects.h"

#define EFFECT_APPLY_BATCH 16
#define EFFECT_ARGUMENT_SIZE (sizeof(struct bytes) + sizeof(bool))

struct effect_frame {
    unsigned slot;
    struct bytes payload;
    struct guess guess; // from effects_prefetch, or zero
};

enum effect_outcome {
    EFFECT_APPLIED,
    EFFECT_LATER, // nothing was done, since an earlier flush is in the way; each try helps it on
    EFFECT_MALFORMED, // or it has a command with more arguments than there is space for
};

// Optional, for up to EFFECT_APPLY_BATCH frames that are about to be applied.
void effects_prefetch(struct effects *effects, struct effect_frame *frames, size_t count);

// Between rounds. `space` is for a command's arguments, at EFFECT_ARGUMENT_SIZE each:
// core->round_space, or what a long payload leaves of the staging area. Emits only for other slots,
// which it may evict from.
enum effect_outcome effects_apply(struct effects *effects, struct core *core,
                                  const struct effect_frame *frame, struct request_space space);
