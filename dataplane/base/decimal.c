#include "base/decimal.h"

#define TEN_TO_8 UINT64_C(100000000)
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static uint64_t digits_at(const char *text)
{
    return load_u64(text) ^ EACH_BYTE('0');
}

// Eight digits, first in the low byte, to their value. False if one is not a digit.
static bool parse_eight(uint64_t digits, uint64_t *value)
{
    if (((digits + EACH_BYTE(0x76)) | digits) & EACH_BYTE(0x80))
        return false;
    uint64_t pairs = digits * (10 << 8 | 1) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
    uint64_t fours = pairs * (100 << 16 | 1) >> 16 & UINT64_C(0x0000ffff0000ffff);
    *value = fours * (UINT64_C(10000) << 32 | 1) >> 32;
    return true;
}

bool decimal_parse_any(struct bytes text, int64_t *value)
{
    bool negative = text.length > 0 && text.data[0] == '-';
    struct bytes digits = bytes_after(text, negative);
    if (digits.length == 0 || digits.length > 19 || (digits.data[0] == '0' && text.length > 1))
        return false;

    uint64_t magnitude = 0;
    if (digits.length < 8) {
        for (size_t at = 0; at < digits.length; at++) {
            unsigned digit = (unsigned char)digits.data[at] - (unsigned)'0';
            if (digit > 9)
                return false;
            magnitude = magnitude * 10 + digit;
        }
    } else {
        // The first word gives only the digits that whole words leave over, behind zeroes.
        size_t at = (digits.length - 1) % 8 + 1;
        if (!parse_eight(digits_at(digits.data) << (8 - at) * 8, &magnitude))
            return false;
        for (; at < digits.length; at += 8) {
            uint64_t eight;
            if (!parse_eight(digits_at(digits.data + at), &eight))
                return false;
            magnitude = magnitude * TEN_TO_8 + eight;
        }
    }
    if (magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

// A value below 10^8 to its eight digits, first in the low byte. Each step divides every lane at
// once, by a multiplication and a shift that are exact in the lane's range.
static uint64_t split_eight(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
    uint64_t pairs = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = (pairs * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens | (pairs - tens * 10) << 8;
}

static char *put_eight(char *to, uint32_t value)
{
    store_u64(to, split_eight(value) | EACH_BYTE('0'));
    return to + 8;
}

static char *put_leading(char *to, uint32_t value)
{
    uint64_t digits = split_eight(value);
    unsigned zeros = (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    store_u64(to, (digits | EACH_BYTE('0')) >> zeros * 8);
    return to + 8 - zeros;
}

size_t decimal_format(char *to, int64_t value)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    char *at = to;
    *at = '-';
    at += value < 0;
    if (magnitude < TEN_TO_8)
        return put_leading(at, magnitude) - to;

    uint64_t upper = magnitude / TEN_TO_8;
    if (upper < TEN_TO_8)
        at = put_leading(at, upper);
    else
        at = put_eight(put_leading(at, upper / TEN_TO_8), upper % TEN_TO_8);
    return put_eight(at, magnitude % TEN_TO_8) - to;
}

void decimal_format_eight(char *to, uint32_t value)
{
    put_eight(to, value);
}
