#include "resp/real.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define EXACT_DIGITS 15
#define SHOWN_DIGITS 17
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023

// Each is exact as a double, and so as a long double.
static const double powers_of_ten[] = {1e0, 1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,
                                       1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17};

// A number of up to EXACT_DIGITS digits, as two exact parts. One division rounds it correctly.
struct short_decimal {
    double digits;
    double divisor;
};

static bool read_short_decimal(struct bytes text, struct short_decimal *number)
{
    bool is_negative = text.length > 0 && text.data[0] == '-';
    text = bytes_after(text, is_negative);
    if (text.length == 0 || text.length > EXACT_DIGITS)
        return false;
    int64_t digits = 0;
    size_t decimals = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] >= '0' && text.data[i] <= '9')
            digits = digits * 10 + (text.data[i] - '0');
        else if (text.data[i] == '.' && decimals == 0 && i + 1 < text.length)
            decimals = text.length - i - 1;
        else
            return false;
    }
    number->digits = is_negative ? -(double)digits : (double)digits;
    number->divisor = powers_of_ten[decimals];
    return true;
}

static bool terminate(struct bytes text, char copy[LONG_DOUBLE_ROOM])
{
    if (text.length >= LONG_DOUBLE_ROOM)
        return false;
    *(char *)mempcpy(copy, text.data, text.length) = '\0';
    errno = 0;
    return true;
}

static bool is_strict(const char *copy, const char *end, size_t length, long double value)
{
    return length > 0 && end == copy + length && !isspace((unsigned char)*copy) && !isnan(value) &&
           !(errno == ERANGE && (value == 0 || isinf(value)));
}

// Scores are often IDs, whose conversion rounds as strtod does.
static bool read_common_double(struct bytes text, double *value)
{
    struct short_decimal number;
    int64_t integer;
    if (read_short_decimal(text, &number))
        *value = number.digits / number.divisor;
    else if (decimal_parse(text, &integer))
        *value = (double)integer;
    else
        return false;
    return true;
}

static bool read_double(struct bytes text, double *value, bool is_loose)
{
    if (read_common_double(text, value))
        return true;
    char copy[LONG_DOUBLE_ROOM];
    char *end;
    if (!terminate(text, copy))
        return false;
    *value = strtod(copy, &end);
    return is_loose ? *end == '\0' && !isnan(*value) : is_strict(copy, end, text.length, *value);
}

bool double_parse(struct bytes text, double *value)
{
    return read_double(text, value, false);
}

bool double_parse_loosely(struct bytes text, double *value)
{
    return read_double(text, value, true);
}

bool long_double_parse(struct bytes text, long double *value)
{
    struct short_decimal number;
    if (read_short_decimal(text, &number)) {
        *value = (long double)number.digits / number.divisor;
        return true;
    }
    char copy[LONG_DOUBLE_ROOM];
    char *end;
    if (!terminate(text, copy))
        return false;
    *value = strtold(copy, &end);
    return is_strict(copy, end, text.length, *value);
}

// The text has a decimal point.
static size_t without_last_zeros(const char *text, size_t length)
{
    while (text[length - 1] == '0')
        length--;
    return length - (text[length - 1] == '.');
}

// `value` times ten to the `decimals`, rounded to even. The product takes 120 bits at most.
static int64_t scale_exactly(double value, unsigned decimals)
{
    uint64_t bits = load_u64(&value);
    unsigned shift = EXPONENT_BIAS + FRACTION_BITS - (bits >> FRACTION_BITS);
    uint64_t leading_bit = UINT64_C(1) << FRACTION_BITS;
    unsigned __int128 product = leading_bit | bits % leading_bit;
    product *= (uint64_t)powers_of_ten[decimals / 2];
    product *= (uint64_t)powers_of_ten[decimals - decimals / 2];
    product += ((unsigned __int128)1 << (shift - 1)) - 1 + (product >> shift & 1);
    return (int64_t)(product >> shift);
}

// For a value from 0.001 up that is not whole. No double is so near a power of ten that its
// rounding to SHOWN_DIGITS would reach it.
static size_t format_fraction(char *to, double value)
{
    char digits[DECIMAL_ROOM];
    size_t whole = value < 1 ? 0 : decimal_format(digits, (int64_t)value);
    size_t zeros = (value < 0.1) + (value < 0.01);
    decimal_format(digits, scale_exactly(value, SHOWN_DIGITS - whole + zeros));
    char *at = mempcpy(to, digits, whole);
    at = whole > 0 ? mempcpy(at, ".", 1) : mempcpy(at, "0.00", 2 + zeros);
    at = mempcpy(at, digits + whole, SHOWN_DIGITS - whole);
    return without_last_zeros(to, at - to);
}

size_t double_format(char *to, double value)
{
    double size = fabs(value);
    if (!(size < 1e17) || (size < 0.001 && size != 0))
        return snprintf(to, DOUBLE_ROOM, "%.17g", value);
    size_t sign = signbit(value) != 0;
    *to = '-';
    return sign + ((double)(int64_t)size == size ? decimal_format(to + sign, (int64_t)size)
                                                 : format_fraction(to + sign, size));
}

size_t long_double_format(char *to, long double value)
{
    if (fabsl(value) < 1e18 && (long double)(int64_t)value == value)
        return decimal_format(to, (int64_t)value);
    size_t length = without_last_zeros(to, snprintf(to, LONG_DOUBLE_ROOM, "%.17Lf", value));
    return bytes_equal((struct bytes){to, length}, BYTES("-0")) ? decimal_format(to, 0) : length;
}

void reply_double(struct reply *reply, double value)
{
    char digits[DOUBLE_ROOM];
    struct bytes text = {digits, double_format(digits, value)};
    if (reply->protocol == 3)
        reply_raw(reply, BYTES(","));
    else
        reply_bulk_open(reply, text.length);
    reply_raw(reply, text);
    reply_bulk_close(reply);
}
