#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/compiler.h"
#include "base/random.h"
#include "resp/request.h"
#include "tests/unit/unit.h"

struct outcome {
    enum request_status status;
    size_t length;
    char text[512]; // the arguments, each followed by '|'; or the error
};

// Works on an exact copy, so that the sanitizer sees a read past the end.
static struct outcome parse(struct bytes input, bool trusted)
{
    static struct bytes memory[4096];
    struct request_space space = {memory, (char *)(memory + COUNT_OF(memory))};
    char *copy = memcpy(malloc(input.length), input.data, input.length);
    struct parsed_request request;
    struct outcome outcome = {0};
    outcome.status =
        request_parse((struct bytes){copy, input.length}, trusted, &space, &request, outcome.text);
    if (outcome.status == REQUEST_READY) {
        char *at = outcome.text;
        for (size_t i = 0; i < request.argc; i++)
            at = mempcpy(mempcpy(at, request.argv[i].data, request.argv[i].length), "|", 1);
        outcome.length = request.length;
    }
    free(copy);
    return outcome;
}

static struct outcome scan(struct bytes input, bool trusted, size_t piece_size)
{
    struct request_scanner scanner = {0};
    struct outcome outcome = {.status = REQUEST_INCOMPLETE};
    while (input.length > 0 && outcome.status == REQUEST_INCOMPLETE) {
        size_t length = MIN(piece_size, input.length);
        char *piece = memcpy(malloc(length), input.data, length);
        outcome.status =
            request_scan(&scanner, (struct bytes){piece, length}, trusted, outcome.text);
        free(piece);
        input = bytes_after(input, length);
    }
    outcome.length = scanner.scanned;
    return outcome;
}

static const struct {
    const char *input;
    enum request_status status;
    const char *text;
} examples[] = {
    {"*2\r\n$3\r\nGET\r\n$12\r\nabc\r\ndefghij\r\n", REQUEST_READY, "GET|abc\r\ndefghij|"},
    {"*1\r\n$0\r\n\r\n", REQUEST_READY, "|"},
    {"*0\r\n", REQUEST_READY, ""},
    {"*-1\r\n", REQUEST_READY, ""},
    {"\r\n", REQUEST_READY, ""},
    {"  set  a\tb \r\n", REQUEST_READY, "set|a|b|"},
    {"x \"a b\\n\\x41\\q\" 'c\\'d\\n' e\"f g\" \"\"\n", REQUEST_READY, "x|a b\nAq|c'd\\n|ef g||"},
    {"x \"a\n", REQUEST_MALFORMED, "unbalanced quotes in request"},
    {"x 'a'b\n", REQUEST_MALFORMED, "unbalanced quotes in request"},
    {"*x\r\n", REQUEST_MALFORMED, "invalid multibulk length"},
    {"*2147483648\r\n", REQUEST_MALFORMED, "invalid multibulk length"},
    {"*1\r\n+a\r\n", REQUEST_MALFORMED, "expected '$', got '+'"},
    {"*1\r\n$-1\r\n", REQUEST_MALFORMED, "invalid bulk length"},
    {"*1\r\n$01\r\n", REQUEST_MALFORMED, "invalid bulk length"},
    {"*1\r\n$536870913\r\n", REQUEST_MALFORMED, "invalid bulk length"},
    {"*1\r\n$111111111111111111111111111111\r\n", REQUEST_MALFORMED, "invalid bulk length"},
};

TEST(reads_the_examples_only_once_they_are_whole)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct bytes input = bytes_of_text(examples[i].input);
        struct outcome outcome = parse(input, true);
        assert_int_equal(outcome.status, examples[i].status);
        assert_string_equal(outcome.text, examples[i].text);
        assert_true(outcome.status != REQUEST_READY || outcome.length == input.length);
        while (--input.length > 0)
            assert_int_equal(parse(input, true).status, REQUEST_INCOMPLETE);
    }
}

TEST(an_untrusted_client_may_send_little)
{
    assert_string_equal(parse(BYTES("*11\r\n"), false).text, "unauthenticated multibulk length");
    assert_string_equal(parse(BYTES("*1\r\n$16385\r\n"), false).text,
                        "unauthenticated bulk length");
    assert_int_equal(parse(BYTES("*10\r\n$16384\r\n"), false).status, REQUEST_INCOMPLETE);
}

TEST(a_line_may_not_go_on_for_ever)
{
    static char line[REQUEST_MAX_LINE + 10];
    struct bytes input = {memset(line, '1', sizeof(line)), sizeof(line)};
    const char *starts[] = {"", "*", "*1\r\n$"};
    const char *errors[] = {"too big inline request", "too big mbulk count string",
                            "too big bulk count string"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        memcpy(line, starts[i], strlen(starts[i]));
        assert_string_equal(parse(input, true).text, errors[i]);
        assert_string_equal(scan(input, true, 1000).text, errors[i]);
    }
}

TEST(the_scanner_agrees_with_the_parser_however_the_input_is_cut_or_damaged)
{
    uint64_t seed = 9;
    for (int round = 0; round < 100000; round++) {
        char text[128];
        struct bytes input = {text, snprintf(text, sizeof(text), "%s%s", examples[round % 2].input,
                                             examples[round % COUNT_OF(examples)].input)};
        for (int damage = round % 3; damage > 0; damage--)
            text[1 + random_below(&seed, input.length - 1)] = "*$\r\n-019x"[random_below(&seed, 9)];
        bool trusted = random_below(&seed, 2);
        struct outcome parsed = parse(input, trusted);
        struct outcome scanned = scan(input, trusted, 1 + random_below(&seed, 20));
        if (parsed.status == REQUEST_NO_SPACE)
            continue;
        assert_int_equal(scanned.status, parsed.status);
        if (parsed.status == REQUEST_READY)
            assert_int_equal(scanned.length, parsed.length);
        else
            assert_string_equal(scanned.text, parsed.text);
    }
}

// An untrusted client's headers are all read the long way.
TEST(the_quick_parser_takes_all_that_is_usual_and_agrees_with_the_slow_one)
{
    static char text[4 * (10100 + 16)];
    static struct bytes memory[2][16];
    const size_t lengths[] = {0, 9, 99, 999, 9999};
    uint64_t seed = 4;
    for (int round = 0; round < 20000; round++) {
        size_t argc = 1 + random_below(&seed, 4);
        size_t size = sprintf(text, "*%zu\r\n", argc);
        bool is_usual = round % 2 == 0;
        for (size_t i = 0; i < argc; i++) {
            size_t length =
                lengths[random_below(&seed, COUNT_OF(lengths))] + random_below(&seed, 2);
            size_t header = sprintf(text + size, "$%zu\r\n", length);
            if (round % 4 == 1 && i == argc - 1)
                text[size + random_below(&seed, header)] = "*$\r\n-019x"[random_below(&seed, 9)];
            memset(text + size + header, '1', length + 2);
            size += header + length + 2;
            is_usual &= length < 10000;
        }
        size -= round % 4 == 3 ? 1 + random_below(&seed, MIN(size - 1, 12)) : 0;
        char *copy = memcpy(malloc(size), text, size);
        struct request_space quick_space = {memory[0], (char *)memory[1]};
        struct request_space slow_space = {memory[1], (char *)(memory + 2)};
        struct parsed_request quick;
        struct parsed_request slow;
        char error[REQUEST_ERROR_SIZE];
        enum request_status status =
            request_parse((struct bytes){copy, size}, false, &slow_space, &slow, error);
        if (request_parse_usual((struct bytes){copy, size}, &quick_space, &quick)) {
            assert_int_equal(status, REQUEST_READY);
            assert_int_equal(quick.length, slow.length);
            assert_int_equal(quick.argc, slow.argc);
            assert_memory_equal(quick.argv, slow.argv, argc * sizeof(struct bytes));
        } else {
            assert_false(is_usual);
            assert_ptr_equal(quick_space.front, memory[0]);
        }
        free(copy);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_the_examples_only_once_they_are_whole),
        cmocka_unit_test(an_untrusted_client_may_send_little),
        cmocka_unit_test(a_line_may_not_go_on_for_ever),
        cmocka_unit_test(the_scanner_agrees_with_the_parser_however_the_input_is_cut_or_damaged),
        cmocka_unit_test(the_quick_parser_takes_all_that_is_usual_and_agrees_with_the_slow_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
