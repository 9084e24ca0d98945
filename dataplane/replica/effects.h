// What a primary tells the other copies of a slot: the effects of its commands, as payloads that
// each concern one slot and stand alone. Every call holds the stores of the slots that it names.
#pragma once

#include "engine/core.h"
#include "replica/effect_sink.h"

struct effects;

// A store's slots end where the next one's start.
static inline unsigned effects_first_slot(unsigned store, unsigned store_count)
{
    return (store * SLOT_COUNT + store_count - 1) / store_count;
}

// NULL if the system has no memory for it. It takes effects_size bytes.
struct effects *effects_create(const struct settings *settings);
size_t effects_size(const struct settings *settings);
// Before any core runs. No slot is led yet.
void effects_attach(struct effects *effects, struct engine *engine, struct effect_sink *sink);
void effects_destroy(struct effects *effects);

// Only the keys of a led slot expire, and only they are seen by SCAN, KEYS, DBSIZE, RANDOMKEY and
// FLUSHALL. Only a led slot that is followed emits.
void effects_assign(struct effects *effects, unsigned slot, bool is_led, bool is_followed);

// Removes a slot's keys, of all tenants, at once, and emits nothing. Their memory comes back in
// slices. False while those of an earlier drop are in the way: call again in a later turn.
bool effects_drop(struct effects *effects, unsigned slot);
