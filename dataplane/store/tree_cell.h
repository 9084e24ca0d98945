// The keys of a B+tree, and its cells: a key with its value, as read from a leaf.
//
// A key is a lead (a hash, a score or nothing) followed by a name, and keys sort as unsigned bytes.
// Nodes hold the first TREE_KEY_INLINE bytes. The name of a longer key is also kept in a blob.
#pragma once

#include <endian.h>
#include <sys/param.h>

#include "store/blob.h"

#define TREE_KEY_INLINE 120
// A value goes in a blob if it would take its cell past this.
#define TREE_CELL_INLINE 160

struct tree_key {
    struct value name;
    unsigned length; // of `bytes`
    bool is_long;
    char bytes[TREE_KEY_INLINE];
};

struct cell {
    const char *prefix; // the key's inline bytes are the prefix and then the suffix
    const char *suffix;
    const char *value;
    uint8_t prefix_length;
    uint8_t suffix_length;
    uint8_t value_length;
    arena_ref name_blob;
    arena_ref value_blob;
};

// As mempcpy, without the call, for lengths that are mostly a few words.
ALWAYS_INLINE char *copy_short(char *to, const char *from, size_t length)
{
    if (length >= 8) {
        for (size_t at = 8; at < length; at += 8) {
            store_u64(to + at - 8, load_u64(from + at - 8));
            __asm__("" : "+r"(at)); // not worth vectorising or unrolling
        }
        store_u64(to + length - 8, load_u64(from + length - 8));
    } else if (length >= 4) {
        store_u32(to, load_u32(from));
        store_u32(to + length - 4, load_u32(from + length - 4));
    } else if (length > 0) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
    return to + length;
}

// Up to eight leading bytes, as a number that sorts as they do. To stay inside a node or a
// tree_key, it reads the bytes before a short run rather than those after.
ALWAYS_INLINE uint64_t leading_word(const char *bytes, size_t length)
{
    size_t count = MIN(length, 8);
    unsigned half_shift = 32 - 4 * count;
    return be64toh(load_u64(bytes + count - 8)) << half_shift << half_shift;
}

// Orders the key against all keys that begin with `prefix`, which is in a node: 0 if it is one.
ALWAYS_INLINE int tree_key_against_prefix(const struct tree_key *key, const char *prefix,
                                          size_t length)
{
    size_t shared = MIN(length, key->length);
    for (size_t at = 0; at < shared; at += 8) {
        uint64_t ours = leading_word(key->bytes + at, shared - at);
        uint64_t theirs = leading_word(prefix + at, shared - at);
        if (ours != theirs)
            return ours < theirs ? -1 : 1;
    }
    return shared < length ? -1 : 0;
}

// The key has `offset` bytes or more.
ALWAYS_INLINE uint64_t tree_key_word(const struct tree_key *key, size_t offset)
{
    return leading_word(key->bytes + offset, key->length - offset);
}

// The lead is the first `lead_length` bytes of `lead`, from its high end.
ALWAYS_INLINE void tree_key_set(struct tree_key *key, uint64_t lead, size_t lead_length,
                                struct value name)
{
    size_t count = MIN(name.bytes.length, TREE_KEY_INLINE - lead_length);
    value_assign(&key->name, name);
    key->length = lead_length + count;
    key->is_long = count < name.bytes.length;
    store_u64(key->bytes, htobe64(lead));
    if (LIKELY(name.blob == 0))
        copy_short(key->bytes + lead_length, name.bytes.data, count);
    else
        value_copy(key->name, 0, count, key->bytes + lead_length);
}

static inline size_t cell_key_length(const struct cell *cell)
{
    return (size_t)cell->prefix_length + cell->suffix_length;
}

static inline bool cell_has_blob(const struct cell *cell)
{
    return (cell->name_blob | cell->value_blob) != 0;
}

// Copies the key's inline bytes from `offset` on, and returns their end.
ALWAYS_INLINE char *cell_copy_key(const struct cell *cell, size_t offset, char *to)
{
    if (offset < cell->prefix_length) {
        to = copy_short(to, cell->prefix + offset, cell->prefix_length - offset);
        return copy_short(to, cell->suffix, cell->suffix_length);
    }
    offset -= cell->prefix_length;
    return copy_short(to, cell->suffix + offset, cell->suffix_length - offset);
}

// The key's first eight bytes, as leading_word gives them.
static inline uint64_t cell_lead(const struct cell *cell)
{
    uint64_t lead = leading_word(cell->prefix, cell->prefix_length);
    if (cell->prefix_length < 8)
        lead |= leading_word(cell->suffix, cell->suffix_length) >> 8 * cell->prefix_length;
    return lead;
}

// Returns the name, which points into `key` if it is short.
static inline struct value cell_key(struct arena *arena, const struct cell *cell,
                                    size_t lead_length, struct tree_key *key)
{
    key->length = cell_copy_key(cell, 0, key->bytes) - key->bytes;
    key->is_long = cell->name_blob != 0;
    struct value name =
        key->is_long
            ? value_of_blob(arena, cell->name_blob)
            : value_of_bytes((struct bytes){key->bytes + lead_length, key->length - lead_length});
    value_assign(&key->name, name);
    return name;
}

static inline struct value cell_value(struct arena *arena, const struct cell *cell)
{
    if (cell->value_blob != 0)
        return value_of_blob(arena, cell->value_blob);
    return value_of_bytes((struct bytes){cell->value, cell->value_length});
}

// As memcmp, for a key that begins with the cell's prefix.
ALWAYS_INLINE int tree_key_against_suffix(struct arena *arena, const struct tree_key *key,
                                          const struct cell *cell)
{
    size_t length = key->length - cell->prefix_length;
    size_t shared = MIN(length, cell->suffix_length);
    for (size_t at = 0; at < shared; at += 8) {
        uint64_t ours = leading_word(key->bytes + cell->prefix_length + at, shared - at);
        uint64_t theirs = leading_word(cell->suffix + at, shared - at);
        if (ours != theirs)
            return ours < theirs ? -1 : 1;
    }
    if (UNLIKELY(key->is_long && cell->name_blob != 0))
        return value_compare(key->name, value_of_blob(arena, cell->name_blob));
    return (int)(length + key->is_long) - (cell->suffix_length + (cell->name_blob != 0));
}

static inline int tree_key_compare(struct arena *arena, const struct tree_key *key,
                                   const struct cell *cell)
{
    int order = tree_key_against_prefix(key, cell->prefix, cell->prefix_length);
    return order != 0 ? order : tree_key_against_suffix(arena, key, cell);
}
