// Bytes of any length, as a rope of 2 KB leaves: a long string, or a long element of a collection.
// `struct value` stands for stored bytes, whether they are contiguous or a blob.
#pragma once

#include "store/rope.h"

struct value {
    struct bytes bytes; // for a blob, only the length is set
    struct arena *arena;
    arena_ref blob;
};

struct value_reader {
    struct value value;
    struct rope_place place;
    size_t left;
};

// What to reserve for a blob of `length` bytes, or to add that many to one.
size_t blob_room(size_t length);
// `bytes` is not empty. The blob is not attached.
struct node *blob_create(struct arena *arena, struct bytes bytes);
// Adds to the end: zeros if `bytes.data` is NULL.
void blob_append(const struct rope *blob, struct bytes bytes);
// The range lies within the blob.
void blob_overwrite(const struct rope *blob, size_t offset, struct bytes bytes);

static inline struct value value_of_bytes(struct bytes bytes)
{
    return (struct value){{bytes.data, bytes.length}, NULL, 0};
}

static inline struct value value_of_blob(struct arena *arena, arena_ref blob)
{
    return (struct value){{NULL, node_at(arena, blob)->weight}, arena, blob};
}

// By parts: a whole copy reads across the stores that have just made the value, and stalls.
ALWAYS_INLINE void value_assign(struct value *to, struct value from)
{
    to->bytes.data = from.bytes.data;
    to->bytes.length = from.bytes.length;
    to->arena = from.arena;
    to->blob = from.blob;
}

// The range lies within the value.
struct value_reader value_read(struct value value, size_t offset, size_t length);
// The next contiguous piece; empty at the end.
struct bytes value_next(struct value_reader *reader);
void value_copy(struct value value, size_t offset, size_t length, void *to);
// As memcmp; a prefix comes first.
int value_compare(struct value a, struct value b);
