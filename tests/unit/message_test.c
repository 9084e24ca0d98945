#include <stdlib.h>
#include <sys/param.h>

#include "api/message.h"
#include "base/random.h"
#include "base/safe_text.h"
#include "tests/unit/unit.h"

#define ROUNDS 20000

// Feeds the stream in random pieces, until it ends or a message does.
static enum message_progress feed(struct message_reader *reader, struct bytes stream,
                                  struct message *message, uint64_t *seed)
{
    enum message_progress progress = MESSAGE_PARTIAL;
    while (progress == MESSAGE_PARTIAL && stream.length > 0) {
        size_t room;
        char *space = message_reader_space(reader, &room);
        size_t count = 1 + random_next(seed) % MIN(room, stream.length);
        memcpy(space, stream.data, count);
        stream = bytes_after(stream, count);
        progress = message_reader_advance(reader, count, message, &(struct failure){{0}});
    }
    return progress;
}

TEST(a_message_arrives_in_any_pieces_and_damage_is_survived)
{
    struct message sent = {json_pack("{s:s, s:[i]}", "op", "x", "list", 7), BYTES("a\0b")};
    size_t size;
    char *head = message_write_head(&sent, &size, &(struct failure){{0}});
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        char stream[64];
        bytes_copy(mempcpy(stream, head, size), sent.attachment);
        size_t damaged = round % 2 == 0 ? size + 3 : random_next(&seed) % size;
        stream[damaged] = (char)(damaged < size ? stream[damaged] ^ (1 << round % 7) : 0);
        struct message_reader reader = {0};
        struct message got = {0};
        enum message_progress progress =
            feed(&reader, (struct bytes){stream, size + 3}, &got, &seed);
        bool is_same = progress == MESSAGE_WHOLE && json_equal(got.body, sent.body) &&
                       bytes_equal(got.attachment, sent.attachment);
        assert_int_equal(is_same, damaged > size);
        json_decref(got.body);
        message_reader_reset(&reader);
    }
    free(head);
    json_decref(sent.body);
}

TEST(safe_text_keeps_what_is_visible)
{
    char text[64];
    assert_string_equal(safe_text_write(BYTES("user:1 caf\xc3\xa9 \xf0\x9f\x90\xa6"), text, 64),
                        "user:1 caf\xc3\xa9 \xf0\x9f\x90\xa6");
    assert_string_equal(safe_text_write(BYTES("\x1b[2J\0\\x00"), text, 64), "\\x1b[2J\\x00\\\\x00");
    // A C1 control, a right-to-left mark, an overlong slash and a surrogate.
    assert_string_equal(
        safe_text_write(BYTES("\xc2\x9b\xe2\x80\x8f\xc0\xaf\xed\xa0\x80"), text, 64),
        "\\xc2\\x9b\\xe2\\x80\\x8f\\xc0\\xaf\\xed\\xa0\\x80");
    assert_string_equal(safe_text_write(BYTES("ab\n"), text, 6), "ab");
}

TEST(safe_text_is_utf8_and_gives_the_bytes_back)
{
    static const char alphabet[] = "\\x0a\x00\x7f\x80\x9b\xa0\xbf\xc2\xe2\xed\xf0\xf4\xff\x90";
    uint64_t seed = 2;
    for (int round = 0; round < ROUNDS * 10; round++) {
        char raw[6];
        for (size_t i = 0; i < sizeof(raw); i++)
            raw[i] = alphabet[random_next(&seed) % (sizeof(alphabet) - 1)];
        struct bytes bytes = {raw, random_next(&seed) % (sizeof(raw) + 1)};
        json_t *text = json_safe_text(bytes);
        assert_non_null(text);
        char back[SAFE_TEXT_SIZE(sizeof(raw))];
        assert_true(bytes_equal(safe_text_read(json_string_value(text), back), bytes));
        json_decref(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_arrives_in_any_pieces_and_damage_is_survived),
        cmocka_unit_test(safe_text_keeps_what_is_visible),
        cmocka_unit_test(safe_text_is_utf8_and_gives_the_bytes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
