// String values: inside the entry while short, and a blob beyond that.
#pragma once

#include "store/blob.h"
#include "store/store.h"

#define STRING_MAX_LENGTH ((size_t)512 << 20)

// The key holds a string.
ALWAYS_INLINE struct value string_get(const struct key *key)
{
    const struct entry *entry = key->entry;
    if (entry->rooted)
        return value_of_blob(&key->store->arena, *entry->root);
    return value_of_bytes((struct bytes){entry_value(entry), entry_value_length(entry)});
}

// What to reserve to set the key to `length` bytes, or to lengthen it by that many.
static inline size_t string_room(const struct key *key, size_t length)
{
    return keyspace_room(key->keyspace, 1, key->name.length, ENTRY_MAX_INLINE) + blob_room(length);
}

// Replaces a value of any type.
void string_set(struct key *key, struct bytes bytes, int64_t expiry);
// Overwrites from `offset` on, and fills a gap with zeros. The key is a string, or missing.
void string_write(struct key *key, size_t offset, struct bytes bytes);
