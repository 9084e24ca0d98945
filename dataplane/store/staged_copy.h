// Copies a large value to another store in slices, so that neither core stalls. The copy is staged
// where no key leads to it, and takes effect in one step, if the original has not changed.
#pragma once

#include "store/store.h"

#define STAGED_COPY_SLICE ((size_t)256 << 10)
// What to reserve in the target for a slice.
#define STAGED_COPY_ROOM (STAGED_COPY_SLICE + ARENA_PAGE_SIZE)

// Both stores are held for every call.
struct staged_copy {
    struct keyspace *source; // NULL while there is no copy
    struct keyspace *target;
    uint64_t hash;
    uint32_t version;
    uint32_t source_flush_count;
    uint32_t target_flush_count;
};

// Whether the value is large, and the target a different store that is not staging another.
bool staged_copy_suits(const struct key *from, const struct store *target);
void staged_copy_start(struct staged_copy *copy, const struct key *from, struct keyspace *target);
// False once the original has changed, or a keyspace was flushed.
bool staged_copy_is_current(const struct staged_copy *copy);
// Copies a slice. True once the copy is whole.
bool staged_copy_advance(const struct staged_copy *copy, const struct key *from);
// Gives `to` the whole copy, and the expiry of `from`. Reserve keyspace_room for it.
void staged_copy_finish(struct staged_copy *copy, const struct key *from, struct key *to);
// Drops the copy, if there is one.
void staged_copy_end(struct staged_copy *copy);
