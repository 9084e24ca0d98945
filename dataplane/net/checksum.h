// The Internet checksum (RFC 1071). A "sum" is a wide total of words as they lie in memory. Sums
// of parts that start at even offsets simply add, and checksum_fold brings the total to 16 bits.
#pragma once

#include <rte_byteorder.h>

#include "base/bytes.h"
#include "base/compiler.h"

_Static_assert(RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN, "headers are built as little-endian words");

#define CHECKSUM_LONG 128

uint64_t checksum_sum_long(const char *data, size_t length);

ALWAYS_INLINE uint64_t checksum_halves(uint64_t word)
{
    return (word >> 32) + (uint32_t)word;
}

// Also copies the bytes, unless `to` is NULL.
ALWAYS_INLINE uint64_t checksum_sum_short(char *to, const char *from, size_t length)
{
    uint64_t sum = 0;
    if (length < sizeof(uint64_t)) {
        for (size_t at = 0; at < length; at++) {
            sum |= (uint64_t)(uint8_t)from[at] << (8 * at);
            if (to != NULL)
                to[at] = from[at];
        }
        return checksum_halves(sum);
    }
    // A carry out of the top is worth 1, like any other. At this length vectors are slower.
    uint64_t carries = 0;
    size_t last = length - sizeof(uint64_t);
    for (size_t at = 0; at < last; at += sizeof(uint64_t)) {
        uint64_t word = load_u64(from + at);
        carries += __builtin_add_overflow(sum, word, &sum);
        if (to != NULL)
            store_u64(to + at, word);
    }
    // The last word may overlap the one before it. The shift drops the bytes already counted.
    uint64_t word = load_u64(from + last);
    if (to != NULL)
        store_u64(to + last, word);
    carries += __builtin_add_overflow(sum, word >> (8 * (-length % sizeof(uint64_t))), &sum);
    return checksum_halves(sum) + carries;
}

ALWAYS_INLINE uint64_t checksum_sum(const char *data, size_t length)
{
    return length < CHECKSUM_LONG ? checksum_sum_short(NULL, data, length)
                                  : checksum_sum_long(data, length);
}

ALWAYS_INLINE uint64_t checksum_copy(char *to, const char *from, size_t length)
{
    if (length < CHECKSUM_LONG)
        return checksum_sum_short(to, from, length);
    memcpy(to, from, length);
    return checksum_sum_long(from, length);
}

ALWAYS_INLINE uint16_t checksum_fold(uint64_t sum)
{
    // Adding a number to its own rotation leaves the sum of its halves, carry included, on top.
    uint32_t half = (sum + (sum << 32 | sum >> 32)) >> 32;
    return (half + (half << 16 | half >> 16)) >> 16;
}

// What the sum of a part adds to the whole, when the part starts at `offset`.
ALWAYS_INLINE uint64_t checksum_at(uint64_t sum, size_t offset)
{
    return offset % 2 == 0 ? sum : rte_bswap16(checksum_fold(sum));
}

ALWAYS_INLINE uint64_t checksum_pseudo_header(uint32_t source, uint32_t destination,
                                              uint8_t protocol, uint32_t length)
{
    return (uint64_t)source + destination + ((protocol + length) << 8);
}

ALWAYS_INLINE bool checksum_is_good(uint64_t sum)
{
    // The same as folding to 0xffff, in one multiplication.
    return sum % UINT16_MAX == 0 && sum != 0;
}
