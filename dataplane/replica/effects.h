// What a primary tells the other copies of its slots: the effects of its commands, as records.
//
//   command -> record -> log of (store, peer) ...stream... reader -> the peer's stores
//
// Records lean on earlier ones, so a reader must get each byte of a log once and in order. A log
// and its reader start together, and last across reconnects. Whoever holds a store owns its logs
// and its slots, and holds it for every call here.
#pragma once

#include "api/cluster_map.h"
#include "api/slot_set.h"
#include "api/tenant.h"
#include "engine/core.h"

#define EFFECT_MAX_LOGS (CLUSTER_MAX_COPIES + 1) // of one slot
#define EFFECT_MAX_NOTE 8192

// How far a log's copy has got. See effect_copy.h.
struct effect_copy {
    bool is_running;
    struct slot_set slots;
    unsigned tenant; // the walk has passed earlier tenants, and this one's hashes below `place`
    uint64_t place;
};

struct effect_log {
    // The owner sends from here, and drops what is acknowledged, while it holds the store.
    struct byte_queue queue;
    // A write found no memory for its record, so the reader cannot follow any more: start again
    // with a new log, and a copy of its slots.
    bool is_broken;

    unsigned store;
    struct effect_copy copy;
};

struct effect_slot {
    // Rises alike on the primary and on each reader with every write, so copies that were equal
    // and are at one position still are. After a copy, the owner sets the reader's.
    uint32_t position;
    uint8_t log_count;
    struct effect_log *logs[EFFECT_MAX_LOGS];
};

struct effects;

// The memory that effects_create takes from the caller. Logs borrow pages from their stores.
size_t effects_size(const struct settings *settings);
// Before any core runs. `memory` is zeroed, and aligned to a cache line. No slot is primary yet.
// From now on each write is recorded, or refused with OOM if its record would find no memory.
struct effects *effects_create(void *memory, struct engine *engine);

struct effect_slot *effects_slot(struct effects *effects, unsigned slot);
// Says whether this node is the slot's primary, and which logs get its records. Only a primary's
// keys expire, and only they are seen by SCAN, KEYS, DBSIZE, RANDOMKEY and FLUSHALL. A log that no
// longer gets the slot stops copying it.
void effects_assign(struct effects *effects, unsigned slot, bool is_primary,
                    struct effect_log *const *logs, unsigned log_count);
// Removes a slot's keys, of all tenants, at once; their memory comes back in slices. False while
// those of an earlier drop are in the way: try again later. It is not recorded.
bool effects_drop(struct effects *effects, unsigned slot);

// False while a store's logs hold so much that its writes should wait for acknowledgements.
bool effects_have_room(const struct effects *effects, unsigned store);

void effect_log_open(struct effects *effects, struct effect_log *log, unsigned store);
// No slot has the log any more.
void effect_log_close(struct effects *effects, struct effect_log *log);
// Adds a message of the owner's, which the reader hands over in its place among the records.
// False if there is no memory for it now. It may evict keys.
bool effect_log_note(struct effects *effects, struct effect_log *log, struct bytes note);
