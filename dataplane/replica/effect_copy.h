// Copies slots to a log's reader in short steps, among the records of the writes that go on.
// A reader that has applied the log up to the end of the copy has what the primary had then.
#pragma once

#include "replica/effects.h"

// The slots are of the log's store, and already assigned to the log, which has no copy running.
// The reader first drops what it has of them. False if there is no memory for that now.
bool effect_copy_start(struct effects *effects, struct effect_log *log,
                       const struct slot_set *slots);
// Adds about 32 KB to the log at most, or one longer element, in about 0.2 ms; perhaps nothing.
// The caller sets the pace. True once the copy has ended. It walks all of the store's keys, so
// copy many slots at once.
bool effect_copy_step(struct effects *effects, struct effect_log *log);
