// A key with its expiry, and either a short value or the root of a tree of nodes.
//
//   header (4) [root (4)] [key length (2), value length (2)] [expiry (8)] key [value]
//
// The lengths are in the header when they fit, so a 16-byte key and a 32-byte value take 52 bytes.
// An entry of any tenant but `default` has the long lengths, and its tenant in the bits to spare.
#pragma once

#include "base/bytes.h"
#include "store/arena.h"

// Leaves room in a page for any inline value, so that RENAME never has to reshape one.
#define ENTRY_MAX_KEY 14000
// A value stays inside its entry while the two take no more than this.
#define ENTRY_MAX_INLINE 2048
#define ENTRY_MAX_OVERHEAD 20
#define ENTRY_LONG_LENGTHS 127
#define ENTRY_VALUE_BITS 12 // of the long value length
#define ENTRY_HEAT_BITS 9

#define NO_EXPIRY INT64_C(-1)

enum value_type {
    TYPE_STRING,
    TYPE_LIST,
    TYPE_HASH,
    TYPE_SET,
    TYPE_ZSET,
    TYPE_BTREE,
};

struct entry {
    uint32_t value_length : 8;
    uint32_t key_length : 7; // or ENTRY_LONG_LENGTHS
    uint32_t rooted : 1;
    uint32_t expires : 1;
    uint32_t type : 3;
    uint32_t pinned : 1;     // spared by eviction
    uint32_t generation : 1; // the observer's
    uint32_t was_read : 1;   // see heat.h
    uint32_t heat : ENTRY_HEAT_BITS;
    arena_ref root[];
};

static inline bool entry_is_long(const struct entry *entry)
{
    return entry->key_length == ENTRY_LONG_LENGTHS;
}

static inline uint16_t *entry_long_lengths(const struct entry *entry)
{
    return (uint16_t *)&entry->root[entry->rooted];
}

static inline char *entry_expiry_field(const struct entry *entry)
{
    return (char *)&entry->root[entry->rooted + entry_is_long(entry)];
}

// Unix milliseconds, or NO_EXPIRY.
static inline int64_t entry_expiry(const struct entry *entry)
{
    return entry->expires ? (int64_t)load_u64(entry_expiry_field(entry)) : NO_EXPIRY;
}

static inline struct bytes entry_key(const struct entry *entry)
{
    const arena_ref *start = &entry->root[entry->rooted + 2 * (size_t)entry->expires];
    if (entry_is_long(entry))
        return (struct bytes){(const char *)(start + 1), entry_long_lengths(entry)[0]};
    return (struct bytes){(const char *)start, entry->key_length};
}

// Keys of 8 to 32 bytes, which most are, are compared by overlapping words and without a call.
ALWAYS_INLINE bool entry_has_key(const struct entry *entry, struct bytes name)
{
    struct bytes key = entry_key(entry);
    if (key.length != name.length || key.length - 8 > 24)
        return bytes_equal(key, name);
    size_t last = key.length - 8;
    uint64_t difference = (load_u64(key.data) ^ load_u64(name.data)) |
                          (load_u64(key.data + last) ^ load_u64(name.data + last));
    if (last > 8)
        difference |= (load_u64(key.data + 8) ^ load_u64(name.data + 8)) |
                      (load_u64(key.data + last - 8) ^ load_u64(name.data + last - 8));
    return difference == 0;
}

// The value inside the entry; empty if the entry is rooted.
static inline char *entry_value(const struct entry *entry)
{
    struct bytes key = entry_key(entry);
    return (char *)key.data + key.length;
}

static inline size_t entry_value_length(const struct entry *entry)
{
    return entry_is_long(entry) ? entry_long_lengths(entry)[1] % (1U << ENTRY_VALUE_BITS)
                                : entry->value_length;
}

static inline unsigned entry_tenant(const struct entry *entry)
{
    return entry_is_long(entry)
               ? entry_long_lengths(entry)[1] >> ENTRY_VALUE_BITS << 8 | entry->value_length
               : 0;
}

static inline void entry_set_long_value(struct entry *entry, size_t length, unsigned tenant)
{
    entry->value_length = tenant;
    entry_long_lengths(entry)[1] = tenant >> 8 << ENTRY_VALUE_BITS | length;
}

static inline bool entry_can_hold(size_t key_length, size_t value_length)
{
    return value_length == 0 || key_length + value_length + ENTRY_MAX_OVERHEAD <= ENTRY_MAX_INLINE;
}
