// What a primary tells the other copies of a slot: the effects of its commands, as payloads that
// each concern one slot and stand alone. Every call holds the stores of the slots that it names.
#pragma once

#include "api/slot_set.h"
#include "engine/core.h"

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

struct effects;

// NULL if the system has no memory for it. It takes effects_size bytes.
struct effects *effects_create(const struct settings *settings);
size_t effects_size(const struct settings *settings);
// Before any core runs. No slot is led yet.
void effects_attach(struct effects *effects, struct engine *engine, struct effect_sink *sink);
void effects_destroy(struct effects *effects);

// Only the keys of a led slot expire, and only they are seen by SCAN, KEYS, DBSIZE, RANDOMKEY and
// FLUSHALL. Only a led slot that is followed emits.
void effects_assign(struct effects *effects, unsigned slot, bool is_led, bool is_followed);

// About the most that a prepared write, or EXEC, will emit from one store, with `overhead` bytes
// for each payload.
size_t effects_room(const struct effects *effects, const struct call *call, size_t overhead);

// Removes a slot's keys, of all tenants, at once, and emits nothing. Their memory comes back in
// slices. False while those of an earlier drop are in the way: call again in a later turn.
bool effects_drop(struct effects *effects, unsigned slot);
