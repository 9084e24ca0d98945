// Keeps the target's part of an unfinished key true while that key is written, so that its copy
// never has to start again. Each function follows a change that has just been made to that key.
#pragma once

#include "replica/effect_state.h"

static inline bool follow_wants(const struct effect_store *own, const struct key *key)
{
    const struct unfinished *unfinished = &own->copy.unfinished;
    return UNLIKELY(unfinished->is_open) && unfinished->hash == key->hash &&
           unfinished->tenant == key->keyspace->tenant &&
           bytes_equal(key->name, (struct bytes){unfinished->name, unfinished->name_length});
}

// Each write of the key sends this much more of it, which is more than the write can have added.
static inline size_t follow_credit(size_t request_length, size_t argc)
{
    return 2 * request_length + 128 * argc;
}

// Only this range is left of a list.
void follow_keep(struct effect_store *own, const struct key *key, struct index_range kept);
// This range of a collection has gone.
void follow_cut(struct effect_store *own, const struct key *key, struct index_range range);
// A collection has lost this many elements by name.
void follow_loss(struct effect_store *own, size_t count);

// The rest may evict. A list has gained an element at its left end.
void follow_push(struct effect_store *own, const struct key *changed);
// A list has gained an element on that side, and has then been trimmed on the other.
void follow_capped_push(struct effect_store *own, const struct key *changed, enum side side,
                        size_t old_length);
// This element of a collection may have changed.
void follow_name(struct effect_store *own, const struct key *changed, struct bytes name,
                 bool may_have_gone);
// These bytes of a string have changed.
void follow_bytes(struct effect_store *own, const struct key *changed, struct index_range range);

// Before LINSERT or LREM: how many of the matches that it will act on lie in the target's part.
size_t follow_count_matches(const struct effect_store *own, const struct key *key,
                            struct bytes sought, int64_t limit);
// The same command, with any `number` in place of the second of its three arguments, is right for
// the target's part of a list, and changes its length by `growth`.
void follow_command(struct effect_store *own, const struct key *changed, const struct call *call,
                    const int64_t *number, int64_t growth);
