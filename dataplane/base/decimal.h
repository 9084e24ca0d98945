// Canonical decimal text for 64-bit integers: no plus sign, no leading zero, no "-0". An ID is
// parsed on every push and printed on every read, so both directions work on eight digits at once.
#pragma once

#include "base/bytes.h"

#define DECIMAL_MAX_LENGTH 20
// decimal_format may write this many bytes, whatever the length of its result.
#define DECIMAL_ROOM 24

bool decimal_parse_any(struct bytes text, int64_t *value);

// False unless `text` is exactly what decimal_format gives for some value.
static inline bool decimal_parse(struct bytes text, int64_t *value)
{
    if (text.length != 1 || text.data[0] < '0' || text.data[0] > '9')
        return decimal_parse_any(text, value);
    *value = text.data[0] - '0';
    return true;
}

// Returns the length. Writes no terminator.
size_t decimal_format(char *to, int64_t value);
// Writes a value below 10^8 as exactly eight digits, with leading zeroes.
void decimal_format_eight(char *to, uint32_t value);
