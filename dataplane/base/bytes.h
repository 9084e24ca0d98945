// A borrowed run of bytes, which may hold any value and has no terminator.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

struct bytes {
    const char *data;
    size_t length;
};

#define BYTES(literal) ((struct bytes){"" literal, sizeof(literal) - 1})

static inline struct bytes bytes_of_text(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

static inline struct bytes bytes_after(struct bytes bytes, size_t skipped)
{
    return (struct bytes){bytes.data + skipped, bytes.length - skipped};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

// Compares with a keyword, in any letter case.
static inline bool bytes_are_word(struct bytes bytes, const char *word)
{
    return bytes.length == strlen(word) && strncasecmp(bytes.data, word, bytes.length) == 0;
}

// As mempcpy. From 8 to 32 bytes, two overlapping moves cost less than the call.
static inline char *bytes_copy(char *to, struct bytes bytes)
{
    size_t length = bytes.length;
    if (length - 8 <= 8) {
        memcpy(to, bytes.data, 8);
        memcpy(to + length - 8, bytes.data + length - 8, 8);
    } else if (length - 16 <= 16) {
        memcpy(to, bytes.data, 16);
        memcpy(to + length - 16, bytes.data + length - 16, 16);
    } else {
        memcpy(to, bytes.data, length);
    }
    return to + length;
}

static inline uint32_t load_u32(const void *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof(value));
    return value;
}

static inline uint64_t load_u64(const void *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof(value));
    return value;
}

static inline void store_u32(void *to, uint32_t value)
{
    memcpy(to, &value, sizeof(value));
}

static inline void store_u64(void *to, uint64_t value)
{
    memcpy(to, &value, sizeof(value));
}
