// What a store's copy has to hear of writes. The rest of it is in effect_copy.h.
#pragma once

#include "replica/effect_state.h"

static inline bool copy_covers(const struct effect_store *own, unsigned slot)
{
    return UNLIKELY(own->copy.is_running) && slot_set_has(&own->copy.slots, slot);
}

// Whether the target has been sent all of a key that exists.
bool copy_has_sent(const struct effect_store *own, const struct key *key);
// The target may have failed to work out this key's new value. With `was_unfinished`, the value
// came from a key whose copy has just been abandoned.
void copy_owe(struct effect_store *own, const struct key *key, bool was_unfinished);
// The unfinished key has gone, or has a new value that the target gets by other means.
void copy_abandon(struct effect_store *own);
// The unfinished key has this name now. It is not for use in a transaction.
void copy_rename(struct effect_store *own, const struct key *to);
// After a write or a transaction has been emitted: sends what it has left due. It may evict.
void copy_catch_up(struct effect_store *own);
