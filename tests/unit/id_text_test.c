#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "resp/id_text.h"
#include "tests/unit/unit.h"

#define MOST 24

TEST(both_writers_agree_with_printf)
{
    const int64_t centres[] = {0,
                               -100000000,
                               1000000000,
                               10000000000000000,
                               100000000000000000,
                               1000000000000000000,
                               1879999999999999999,
                               INT64_MAX};
    uint64_t seed = 4;
    for (size_t round = 0; round < 20000; round++) {
        int64_t ids[MOST];
        size_t count = random_below(&seed, MOST);
        char expected[MOST * ID_TEXT_ROOM];
        size_t length = 0;
        for (size_t i = 0; i < count; i++) {
            int64_t offset = (int64_t)random_next(&seed) >> round % 63;
            ids[i] = (int64_t)((uint64_t)centres[round % COUNT_OF(centres)] + (uint64_t)offset);
            length += sprintf(expected + length, "$%d\r\n%" PRId64 "\r\n",
                              snprintf(NULL, 0, "%" PRId64, ids[i]), ids[i]);
        }
        char text[MOST * ID_TEXT_ROOM];
        assert_int_equal(id_text_write(text, ids, count) - text, length);
        assert_memory_equal(text, expected, length);
        assert_int_equal(id_text_write_portable(text, ids, count) - text, length);
        assert_memory_equal(text, expected, length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(both_writers_agree_with_printf)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
