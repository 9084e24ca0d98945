#include <inttypes.h>
#include <stdio.h>

#include "base/compiler.h"
#include "base/decimal.h"
#include "base/random.h"
#include "tests/unit/unit.h"

static void expect_round_trip(int64_t value)
{
    char expected[32];
    char text[DECIMAL_ROOM];
    size_t length = decimal_format(text, value);
    assert_int_equal(length, snprintf(expected, sizeof(expected), "%" PRId64, value));
    assert_memory_equal(text, expected, length);

    int64_t parsed;
    assert_true(decimal_parse((struct bytes){text, length}, &parsed));
    assert_int_equal(parsed, value);
}

TEST(agrees_with_printf)
{
    expect_round_trip(INT64_MIN);
    expect_round_trip(INT64_MAX);
    for (uint64_t power = 1; power <= INT64_MAX; power *= 10) {
        expect_round_trip((int64_t)power - 1);
        expect_round_trip((int64_t)power);
        expect_round_trip(-(int64_t)power);
    }
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++)
        expect_round_trip((int64_t)random_next(&seed) >> i % 64);
}

TEST(refuses_text_that_would_not_come_back_the_same)
{
    const char *texts[] = {"",
                           "-",
                           "-0",
                           "01",
                           "+1",
                           " 1",
                           "1 ",
                           "1.0",
                           "1234567:",
                           "123/5678",
                           "1234567\xb0",
                           "9223372036854775808",
                           "-9223372036854775809",
                           "18446744073709551617"};
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(decimal_parse(bytes_of_text(texts[i]), &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_printf),
        cmocka_unit_test(refuses_text_that_would_not_come_back_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
