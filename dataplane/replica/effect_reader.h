// Applies the records of one log, which come from the network and may be anything.
#pragma once

#include "replica/effects.h"

enum effect_verdict {
    EFFECT_APPLY,
    EFFECT_SKIP,
    EFFECT_REFUSE, // leave the record in the input, and return EFFECTS_REFUSED
};

// Starts zeroed, but for the two functions.
struct effect_reader {
    // Asked before each record or transaction, with the slot's store held.
    enum effect_verdict (*judge)(struct effect_reader *reader, unsigned slot);
    // Gets each note once all before it is applied. It may take stores. False is EFFECT_REFUSE.
    bool (*take_note)(struct effect_reader *reader, struct core *core, struct bytes note);

    uint64_t consumed; // bytes of the log that have been applied
    size_t wanted;     // after EFFECTS_NEED_INPUT: the input must grow to this length
};

enum effects_status {
    EFFECTS_NEED_INPUT,
    EFFECTS_MORE, // call again soon, with no new input
    EFFECTS_REFUSED,
    EFFECTS_MALFORMED,
};

// Applies a slice of `input`, and drops that from it. A transaction is applied whole, or not yet.
// Runs between rounds, with no store held before or after.
enum effects_status effects_apply(struct effects *effects, struct core *core,
                                  struct effect_reader *reader, struct byte_queue *input);
