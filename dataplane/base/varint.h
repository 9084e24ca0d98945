// Unsigned LEB128: seven bits in each byte, the lowest first.
#pragma once

#include "base/bytes.h"

#define VARINT_MAX_SIZE ((size_t)10)

// Returns the end of what it wrote.
static inline char *varint_put(char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at = (char)number;
    return at + 1;
}

// Moves `rest` past the number. False if that is cut short, or does not fit 64 bits.
static inline bool varint_take(struct bytes *rest, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && rest->length > 0; shift += 7) {
        uint8_t byte = rest->data[0];
        *rest = bytes_after(*rest, 1);
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return shift < 63 || byte <= 1;
    }
    return false;
}
