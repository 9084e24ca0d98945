// What the files of the effects share.
//
//   a write -> effect_record.c -> effect_writer.c -> the sink
//                    `-> effect_follow.c, if its key is being copied in pieces
//   a copy  -> effect_copy.c -> effect_piece.c -> effect_writer.c
#pragma once

#include "api/slot_set.h"
#include "commands/journal.h"
#include "replica/census.h"
#include "replica/effect_rules.h"
#include "replica/effect_writer.h"
#include "store/observer.h"

#define COPY_MAX_OWED 256
#define APPLY_REPLY_SIZE 2048

// A key that is being sent in pieces. The target has its first `sent` elements, or bytes. Of a
// collection it may have some more, but none that the primary lacks or that differ.
struct unfinished {
    bool is_open;
    bool is_moving;   // its name is being removed, but not its value
    uint8_t encoding; // that gave the elements their order
    unsigned tenant;
    unsigned slot;
    unsigned restarts;
    uint64_t hash;
    size_t sent;
    size_t credit; // bytes to send, so that the copy gains on the writes
    size_t name_length;
    char name[ENTRY_MAX_KEY];
};

// A key that the walk has passed, and that the target may lack all the same.
struct owed_key {
    uint64_t hash;
    unsigned tenant;
    unsigned restarts;
};

struct store_copy {
    bool is_running;
    unsigned tenant; // the walk has passed earlier tenants, and this one's hashes below `place`
    uint64_t place;
    struct slot_set slots;
    unsigned owed_count;
    unsigned owed_tried; // the first so many were too large to send at once
    struct owed_key owed[COPY_MAX_OWED];
    struct unfinished unfinished;
};

// Guarded by its store.
struct effect_store {
    struct store_observer observer;
    struct store *store;
    bool in_group;          // a transaction is running
    struct index_range cut; // by the running command
    struct slot_set led;
    struct slot_set emitting;
    struct effect_writer writes;
    struct effect_writer removals;
    struct effect_writer pieces;
    struct store_copy copy;
    struct census census;

    // For applying.
    struct session session;
    _Alignas(CACHE_LINE) char reply[APPLY_REPLY_SIZE];
};

struct effects {
    struct journal journal;
    struct server *server;
    size_t size;
    struct effect_rules rules;
    struct effect_store stores[];
};

static inline struct effects *effects_of_call(const struct call *call)
{
    return (struct effects *)call->server->journal;
}

static inline struct effect_store *effect_store_of(struct effects *effects, unsigned slot)
{
    return &effects->stores[slot * effects->server->core_count / SLOT_COUNT];
}
