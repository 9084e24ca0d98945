// Where payloads go: see effects.h.
#pragma once

#include "base/byte_queue.h"

enum effect_class {
    EFFECT_WRITE,   // for every follower of the slot
    EFFECT_REMOVAL, // the same, of an evicted or expired key; safe to leave out if memory is short
    EFFECT_COPY,    // only for the target of the store's copy, in order with the other two
};

struct effect_sink {
    // May be called from inside a command or an eviction, so it must not touch the store. A NULL
    // payload is one that found no memory: those it was meant for need a new copy of the slot.
    void (*emit)(struct effect_sink *sink, enum effect_class class, unsigned slot,
                 const struct byte_queue *payload);
};
