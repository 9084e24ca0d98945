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

// Reserves for a load, for the key itself and for a TTL. False if the call has to return.
bool collection_key_reserve(struct call *call, const struct key *key, enum value_type type,
                            struct tree_load load);
// Makes the key if it is missing, so something must then be put in it.
struct collection collection_key_open(struct key *key, enum value_type type);
// Follows a removal: an empty collection is no key.
void collection_key_shrunk(struct key *key);
void collection_key_remove_range(struct key *key, struct index_range range);

// Counts `count` names of a collection, from a gap on, with no values.
void load_add_names(struct tree_load *load, const struct collection *collection,
                    struct rope_place gap, size_t count);
// Replaces the key's value with a collection that is not attached, and replies with its count.
void collection_key_store(struct call *call, struct key *key, enum value_type type, arena_ref root);

// How BTrees and hashes take the fields and values from `first` on.
struct field_write {
    enum value_type type;
    size_t first;
    bool keeps_old; // and sets the expiry only if a field was added
    int64_t expiry; // NO_EXPIRY leaves it as it is
};

// False if the call has to return. The caller replies otherwise.
bool call_write_fields(struct call *call, struct field_write write, size_t *added);

// Whole commands, for a key of that type.
void serve_count(struct call *call, enum value_type type);
void serve_remove(struct call *call, enum value_type type);
void serve_get(struct call *call, enum value_type type);
void serve_contains(struct call *call, enum value_type type);
void serve_write(struct call *call, enum value_type type);
void serve_write_with_ttl(struct call *call, enum value_type type, bool keeps_old);

// For a key that may be missing.
bool collection_key_get(const struct key *key, struct bytes name, struct value *value);
// The value of a field, or null.
void reply_field(struct reply *reply, const struct key *key, struct bytes name);
