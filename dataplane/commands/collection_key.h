// What the commands on BTrees, hashes, sets and sorted sets share.
#pragma once

#include "commands/call.h"
#include "store/zset.h"

// Finds the first key. False, after WRONGTYPE, if it holds another type.
static inline bool call_typed_key(struct call *call, enum key_use use, enum value_type type,
                                  struct key *key)
{
    *key = call_key(call, call->command->keys.first, use);
    return call_expect_type(call, key, type);
}

static inline struct value call_value(const struct call *call, size_t position)
{
    return value_of_bytes(call->argv[position]);
}

// A missing key reads as the empty collection under `no_root`, which is 0.
ALWAYS_INLINE struct collection collection_or_empty(const struct key *key, enum value_type type,
                                                    arena_ref *no_root)
{
    return key->entry ? collection_of_key(key) : collection_at(key->store, type, no_root, 0);
}

// False, after an error, if a key cannot hold that many elements.
static inline bool call_check_count(struct call *call, size_t count)
{
    if (LIKELY(count <= COLLECTION_MAX_COUNT))
        return true;
    reply_error(&call->reply, "ERR a key holds %d elements at most", COLLECTION_MAX_COUNT);
    return false;
}

// Reserves for a load, for the key itself and for a TTL. False if the call has to return.
bool collection_key_reserve(struct call *call, const struct key *key, enum value_type type,
                            struct tree_load load);
// Makes the key if it is missing, so something must then be put in it.
struct collection collection_key_open(struct key *key, enum value_type type);
// Follows a removal: an empty collection is no key.
void collection_key_shrunk(struct key *key);
void collection_key_remove_range(struct key *key, struct index_range range);

// Whole commands, for a key of that type.
void serve_count(struct call *call, enum value_type type);
void serve_remove(struct call *call, enum value_type type);
void serve_get(struct call *call, enum value_type type);
void serve_contains(struct call *call, enum value_type type);

// For a key that may be missing.
bool collection_key_get(const struct key *key, struct bytes name, struct value *value);
// The value of a field, or null.
void reply_field(struct reply *reply, const struct key *key, struct bytes name);
