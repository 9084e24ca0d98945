#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/compiler.h"
#include "base/random.h"
#include "resp/reply_reader.h"
#include "tests/unit/unit.h"

// Feeds `stream` in pieces of `step` bytes, each in its own allocation so that the sanitizer sees
// a read past the end. Stops at the first verdict, and leaves the unread bytes in `stream`.
static enum reply_status read_in_steps(struct reply_reader *reader, struct bytes *stream,
                                       size_t step, char text[REPLY_TEXT_KEPT + 1])
{
    enum reply_status status = REPLY_INCOMPLETE;
    while (status == REPLY_INCOMPLETE && stream->length > 0) {
        size_t length = MIN(step, stream->length);
        char *copy = malloc(length);
        memcpy(copy, stream->data, length);
        struct bytes piece = {copy, length};
        status = reply_read(reader, &piece);
        *stream = bytes_after(*stream, length - piece.length);
        if (status == REPLY_COMPLETE)
            snprintf(text, REPLY_TEXT_KEPT + 1, "%.*s", (int)reader->summary.text.length,
                     reader->summary.text.data);
        free(copy);
    }
    return status;
}

TEST(describes_each_type_however_it_is_split)
{
    const struct {
        const char *wire;
        int64_t number;
        const char *text;
    } cases[] = {
        {"+OK\r\n", 0, "OK"},
        {"-ERR no such key\r\n", 0, "ERR no such key"},
        {":-42\r\n", -42, "-42"},
        {"$0\r\n\r\n", 0, ""},
        {"$7\r\nab\r\n$cd\r\n", 7, "ab\r\n$cd"},
        {"$10\r\n0123456789\r\n", 10, "0123456789"},
        {"$-1\r\n", -1, ""},
        {"*-1\r\n", -1, ""},
        {"*0\r\n", 0, ""},
        {"*4\r\n$1\r\na\r\n$1\r\nb\r\n*2\r\n:1\r\n$-1\r\n$10\r\n0123456789\r\n", 4, ""},
        {"_\r\n", -1, ""},
        {"#t\r\n", 0, "t"},
        {",1.5\r\n", 0, "1.5"},
        {"(12345678901234567890123\r\n", 0, "12345678901234567890123"},
        {"=6\r\ntxt:hi\r\n", 6, "txt:hi"},
        {"!3\r\nERR\r\n", 3, "ERR"},
        {"%2\r\n+a\r\n:1\r\n+b\r\n~1\r\n_\r\n", 2, ""},
        {">1\r\n+x\r\n", 1, ""},
    };
    struct reply_reader reader = {0};
    char text[REPLY_TEXT_KEPT + 1];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t step = 1; step <= strlen(cases[i].wire); step++) {
            struct bytes stream = bytes_of_text(cases[i].wire);
            assert_int_equal(read_in_steps(&reader, &stream, step, text), REPLY_COMPLETE);
            assert_int_equal(stream.length, 0);
            assert_int_equal(reader.summary.type, cases[i].wire[0]);
            assert_int_equal(reader.summary.number, cases[i].number);
            assert_string_equal(text, cases[i].text);
        }
    }
}

TEST(refuses_what_is_not_resp)
{
    const char *cases[] = {"OK\r\n",
                           "\r\n",
                           "+OK\n",
                           ":1x\r\n",
                           "$-2\r\n",
                           "$1\r\nab\r\n",
                           "_x\r\n",
                           "*9223372036854775807\r\n",
                           "*1\r\n$01\r\na\r\n",
                           "*2\r\n$1\r\na\r\n$1\r\nbc\r\n",
                           "*2\r\n$10\r\n0123456789\r\n$10\rx0123456789\r\n"};
    char text[REPLY_TEXT_KEPT + 1];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t step = 1; step <= strlen(cases[i]); step++) {
            struct reply_reader reader = {0};
            struct bytes stream = bytes_of_text(cases[i]);
            assert_int_equal(read_in_steps(&reader, &stream, step, text), REPLY_MALFORMED);
        }
    }
}

static void write_random_reply(FILE *out, uint64_t *seed)
{
    int length = 19;
    for (uint64_t left = 1; left > 0; left--) {
        uint64_t kind = random_below(seed, 20);
        if (kind == 0)
            length = (int)random_below(seed, 300) / (int)(1 + random_below(seed, 30));
        if (kind < 3 || (left == 1 && kind < 8)) {
            uint64_t count = random_below(seed, 8);
            fprintf(out, "*%d\r\n", (int)count);
            left += count;
        } else if (kind < 10) {
            fprintf(out, "+%*s\r\n", (int)random_below(seed, 200), "");
        } else {
            fprintf(out, "$%d\r\n%*s\r\n", length, length, "");
        }
    }
}

TEST(finds_the_end_of_each_random_reply)
{
    uint64_t seed = 1;
    char *wire;
    size_t length;
    size_t ends[2000];
    FILE *out = open_memstream(&wire, &length);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        write_random_reply(out, &seed);
        ends[i] = ftell(out);
    }
    fclose(out);

    struct reply_reader reader = {0};
    struct bytes stream = {wire, length};
    char text[REPLY_TEXT_KEPT + 1];
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        size_t step = 1 + random_below(&seed, i % 2 ? 20 : 2000);
        assert_int_equal(read_in_steps(&reader, &stream, step, text), REPLY_COMPLETE);
        assert_int_equal(length - stream.length, ends[i]);
    }
    free(wire);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_each_type_however_it_is_split),
        cmocka_unit_test(refuses_what_is_not_resp),
        cmocka_unit_test(finds_the_end_of_each_random_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
