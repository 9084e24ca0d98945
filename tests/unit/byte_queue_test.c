#include <stdalign.h>
#include <sys/param.h>

#include "base/byte_queue.h"
#include "base/random.h"
#include "tests/unit/unit.h"

#define PAGES 8
#define SOURCE_SIZE (1 << 24)

static alignas(64) char pages[PAGES * CHUNK_PAGE_SIZE];
static alignas(64) char small[2 * CHUNK_SMALL_SIZE];
static char source[SOURCE_SIZE];

// The model: the queue holds source[front..back).
TEST(matches_a_flat_buffer)
{
    uint64_t seed = 7;
    for (size_t i = 0; i < SOURCE_SIZE; i += 8)
        store_u64(source + i, random_next(&seed));
    struct chunk_pool pool = {0};
    chunk_pool_add_small(&pool, small, sizeof(small));
    chunk_pool_add_pages(&pool, pages, sizeof(pages));
    struct byte_queue queue = {.pool = &pool};

    size_t front = 0;
    size_t refusals = 0;
    for (size_t back = 0; back < SOURCE_SIZE - sizeof(pages);) {
        size_t count = random_below(&seed, 1 << random_below(&seed, 17));
        uint64_t action = random_below(&seed, 8);
        if (action < 3) {
            bool added = byte_queue_append(&queue, (struct bytes){source + back, count});
            back += added ? count : 0;
            refusals += !added;
        } else if (action < 6) {
            count = MIN(count, back - front);
            byte_queue_drop(&queue, count);
            front += count;
        } else if (action == 6) {
            struct byte_mark mark = byte_queue_mark(&queue);
            byte_queue_append(&queue, (struct bytes){source, count});
            byte_queue_rewind(&queue, mark);
        } else {
            struct byte_queue ahead = {.pool = &pool};
            count = MIN(count % 999, front);
            if (byte_queue_append(&ahead, (struct bytes){source + front - count, count}))
                front -= count;
            byte_queue_prepend(&queue, &ahead);
        }

        static char copy[sizeof(pages) + sizeof(small)];
        assert_int_equal(queue.length, back - front);
        size_t offset = random_below(&seed, queue.length + 1);
        struct byte_cursor cursor = byte_queue_seek(&queue, offset);
        byte_cursor_copy(&cursor, copy, queue.length - offset);
        assert_true(memcmp(copy, source + front + offset, queue.length - offset) == 0);
        assert_int_equal(byte_cursor_next(&cursor, 1).length, 0);
    }
    assert_true(refusals > 0);
    byte_queue_clear(&queue);
    assert_int_equal(pool.free_page_count, PAGES);
    assert_int_equal(pool.used_small_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(matches_a_flat_buffer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
