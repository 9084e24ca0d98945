// The quick paths give what the C library gives.
#include "resp/real.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "unit.h"

#define ROUNDS 200000

static void expect_format(double value)
{
    char expected[DOUBLE_ROOM];
    char text[DOUBLE_ROOM];
    snprintf(expected, sizeof(expected), "%.17g", value);
    text[double_format(text, value)] = '\0';
    assert_string_equal(text, expected);
}

static void expect_parse(const char *text)
{
    double value;
    double expected = strtod(text, NULL);
    assert_true(double_parse(bytes_of_text(text), &value));
    assert_int_equal(load_u64(&value), load_u64(&expected));
    long double long_value;
    assert_true(long_double_parse(bytes_of_text(text), &long_value));
    assert_true(long_value == strtold(text, NULL));
}

TEST(doubles_are_written_as_printf_writes_them)
{
    expect_format(0.0);
    expect_format(-0.0);
    expect_format(INFINITY);
    expect_format(-INFINITY);
    for (int exponent = -6; exponent <= 20; exponent++) {
        double power = pow(10, exponent);
        expect_format(nextafter(power, 0));
        expect_format(power);
        expect_format(nextafter(power, INFINITY));
    }
    uint64_t seed = 1;
    for (int i = 0; i < ROUNDS; i++) {
        // Few bits make ties in the rounding likely.
        int64_t digits = (int64_t)random_next(&seed) >> random_below(&seed, 64);
        expect_format(ldexp((double)digits, -(int)random_below(&seed, 75)));
        expect_format((double)digits / pow(10, (double)random_below(&seed, 20)));
    }
}

TEST(decimals_are_read_as_strtod_reads_them)
{
    static const char *const texts[] = {"-0", "0.0", ".5", "5.", "-.5", "007", "+1", "1e3", "-inf"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_parse(texts[i]);
    uint64_t seed = 2;
    for (int i = 0; i < ROUNDS; i++) {
        char text[DECIMAL_ROOM + 1];
        size_t length =
            decimal_format(text, (int64_t)random_next(&seed) >> random_below(&seed, 64));
        text[length] = '\0';
        expect_parse(text);
        if (length > 2) {
            text[1 + random_below(&seed, length - 1)] = '.';
            expect_parse(text);
        }
    }
}

TEST(other_text_is_refused)
{
    const struct bytes texts[] = {BYTES(""),    BYTES("."),      BYTES("-"),      BYTES("-."),
                                  BYTES(" 1"),  BYTES("1 "),     BYTES("1\0"),    BYTES("1.2.3"),
                                  BYTES("nan"), BYTES("1e9999"), BYTES("1e-9999")};
    double value;
    long double long_value;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_false(double_parse(texts[i], &value));
        assert_false(long_double_parse(texts[i], &long_value));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(doubles_are_written_as_printf_writes_them),
        cmocka_unit_test(decimals_are_read_as_strtod_reads_them),
        cmocka_unit_test(other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
