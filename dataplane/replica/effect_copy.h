// Copies slots of one store to one follower in short steps, while writes go on. The follower starts
// without their keys, and gets all that they emit from the start of the copy. Once it has applied
// what was emitted up to the end, it has what the primary had then.
#pragma once

#include "api/slot_set.h"

struct effects;

// What a step emits at most, but for one longer element.
#define EFFECT_COPY_STEP ((size_t)96 << 10)

// Ends any earlier copy of the store. The slots are led and followed. A copy walks all of the
// store's keys, so take many slots at once.
void effect_copy_start(struct effects *effects, unsigned store, const struct slot_set *slots);
// Takes a slot out of its store's copy.
void effect_copy_forget(struct effects *effects, unsigned slot);
void effect_copy_cancel(struct effects *effects, unsigned store);
// Works for about 0.2 ms, between commands, and may evict. True once the copy has ended.
bool effect_copy_step(struct effects *effects, unsigned store);
