#include <stdalign.h>
#include <sys/param.h>

#include "base/compiler.h"
#include "base/random.h"
#include "replica/frame.h"
#include "tests/unit/unit.h"

#define FRAME_COUNT 200
#define STREAM_SIZE ((size_t)4 << 20)

static alignas(64) char pages[STREAM_SIZE];
static char stream[STREAM_SIZE];
static char source[FRAME_MAX_LENGTH];

static struct frame_header draw_frame(uint64_t *seed)
{
    uint32_t list = 2 * random_below(seed, SLOT_COUNT + 1);
    struct frame_header choices[] = {
        {.type = FRAME_HELLO, .length = sizeof(struct hello)},
        {.type = FRAME_DATA, .length = random_below(seed, FRAME_MAX_LENGTH + 1)},
        {.type = FRAME_PING, .length = sizeof(struct ping) + list},
        {.type = FRAME_ACK, .length = sizeof(uint64_t)},
        {.type = FRAME_STATUS, .length = sizeof(struct status) + list},
        {.type = FRAME_DOUBT, .length = 0},
        {.type = FRAME_UNKNOWN, .length = 0},
    };
    return choices[random_below(seed, COUNT_OF(choices))];
}

static struct bytes write_stream(uint64_t *seed, struct frame_header headers[FRAME_COUNT])
{
    for (size_t i = 0; i < sizeof(source); i += 8)
        store_u64(source + i, random_next(seed));
    struct chunk_pool pool = {0};
    chunk_pool_add_pages(&pool, pages, sizeof(pages));
    struct byte_queue out = {.pool = &pool};
    for (size_t i = 0; i < FRAME_COUNT; i++) {
        headers[i] = draw_frame(seed);
        assert_true(frame_write(&out, headers[i].type, (struct bytes){source, headers[i].length}));
    }
    struct byte_cursor cursor = byte_queue_seek(&out, 0);
    byte_cursor_copy(&cursor, stream, out.length);
    return (struct bytes){stream, out.length};
}

static struct bytes cut(uint64_t *seed, struct bytes *rest)
{
    size_t most = 1 + random_below(seed, random_below(seed, 2) ? 9 : 9000);
    struct bytes piece = {rest->data, MIN(rest->length, most)};
    *rest = bytes_after(*rest, piece.length);
    return piece;
}

TEST(frames_come_back_however_the_stream_is_cut)
{
    uint64_t seed = 1;
    struct frame_header headers[FRAME_COUNT];
    struct bytes rest = write_stream(&seed, headers);
    struct frame_reader reader = {0};
    size_t count = 0;
    size_t length = 0;
    while (rest.length > 0) {
        for (struct bytes input = cut(&seed, &rest); input.length > 0;) {
            struct bytes piece;
            enum frame_status status = frame_read(&reader, &input, &piece);
            assert_int_not_equal(status, FRAME_MALFORMED);
            assert_true(bytes_equal(piece, (struct bytes){source + length, piece.length}));
            length += piece.length;
            if (status == FRAME_WHOLE) {
                assert_int_equal(reader.header.type, headers[count].type);
                assert_int_equal(length, headers[count++].length);
                length = 0;
            }
        }
    }
    assert_int_equal(count, FRAME_COUNT);
}

// Whoever takes a frame relies on its length.
TEST(no_header_lets_through_a_frame_that_its_type_cannot_hold)
{
    uint64_t seed = 2;
    unsigned accepted = 0;
    for (int i = 0; i < 200000; i++) {
        struct frame_header header = draw_frame(&seed);
        ((uint8_t *)&header)[random_below(&seed, sizeof(header))] ^= 1 << random_below(&seed, 8);
        struct frame_reader reader = {0};
        struct bytes input = {(const char *)&header, sizeof(header)};
        struct bytes piece;
        if (frame_read(&reader, &input, &piece) == FRAME_MALFORMED)
            continue;
        accepted++;
        assert_in_range(header.type, FRAME_HELLO, FRAME_UNKNOWN);
        size_t least = header.type == FRAME_HELLO    ? sizeof(struct hello)
                       : header.type == FRAME_PING   ? sizeof(struct ping)
                       : header.type == FRAME_ACK    ? sizeof(uint64_t)
                       : header.type == FRAME_STATUS ? sizeof(struct status)
                                                     : 0;
        assert_in_range(header.length, least, FRAME_MAX_LENGTH);
    }
    assert_true(accepted > 0);
}

TEST(any_changed_bit_keeps_a_frame_from_being_taken)
{
    struct chunk_pool pool = {0};
    chunk_pool_add_pages(&pool, pages, CHUNK_PAGE_SIZE);
    struct byte_queue out = {.pool = &pool};
    assert_true(frame_write(&out, FRAME_DATA, BYTES("some of a log")));
    for (size_t bit = 0; bit < 8 * out.length; bit++) {
        memcpy(stream, out.head->data, out.length);
        ((uint8_t *)stream)[bit / 8] ^= 1 << bit % 8;
        struct bytes input = {stream, out.length};
        struct bytes piece;
        assert_int_not_equal(frame_read(&(struct frame_reader){0}, &input, &piece), FRAME_WHOLE);
    }
}

TEST(a_frame_is_written_whole_or_not_at_all)
{
    struct chunk_pool pool = {0};
    chunk_pool_add_pages(&pool, pages, CHUNK_PAGE_SIZE);
    struct byte_queue out = {.pool = &pool};
    assert_true(frame_write(&out, FRAME_DOUBT, BYTES("")));
    assert_false(frame_write(&out, FRAME_DATA, (struct bytes){source, CHUNK_PAGE_SIZE}));
    assert_int_equal(out.length, sizeof(struct frame_header));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_come_back_however_the_stream_is_cut),
        cmocka_unit_test(no_header_lets_through_a_frame_that_its_type_cannot_hold),
        cmocka_unit_test(any_changed_bit_keeps_a_frame_from_being_taken),
        cmocka_unit_test(a_frame_is_written_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
