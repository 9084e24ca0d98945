#include "tests/bench/pattern.h"

#include <ctype.h>
#include <stdio.h>

#include "base/decimal.h"
#include "base/random.h"
#include "tests/bench/allocate.h"

static const struct {
    const char *name;
    size_t width;
} blank_kinds[] = {
    [BLANK_KEY] = {"<key>", NUMBER_WIDTH},       [BLANK_OTHER] = {"<other>", NUMBER_WIDTH},
    [BLANK_ITEM] = {"<item>", NUMBER_WIDTH},     [BLANK_ID] = {"<id>", ID_WIDTH},
    [BLANK_RECORD] = {"<record>", RECORD_WIDTH}, [BLANK_TIME] = {"<time>", sizeof(uint64_t)},
    [BLANK_NOW] = {"<now>", sizeof(uint64_t)},   [BLANK_SAMPLE] = {"<sample>", sizeof(uint64_t)},
};

// A command is walked twice: to count its arguments, and then to write them.
struct compiler {
    struct pattern *pattern;
    struct failure *failure;
    FILE *text;
    FILE *blanks;
    uint32_t item_count;
    bool names_key;
    bool is_writing;
    size_t argument_count;
    size_t size_bound;
};

// One literal run, <value:N> or blank of a word.
struct piece {
    enum {
        PIECE_LITERAL,
        PIECE_VALUE,
        PIECE_BLANK,
    } form;
    enum blank_kind kind;
    const char *literal;
    size_t width;
};

static bool take_prefix(struct bytes *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->data, prefix, length) != 0)
        return false;
    *text = bytes_after(*text, length);
    return true;
}

static bool take_integer(struct bytes *text, int64_t *value)
{
    size_t length = text->length > 0 && text->data[0] == '-';
    while (length < text->length && isdigit((unsigned char)text->data[length]))
        length++;
    if (!decimal_parse((struct bytes){text->data, length}, value))
        return false;
    *text = bytes_after(*text, length);
    return true;
}

// Takes "<name:N>", given its start up to the colon.
static bool take_sized(struct bytes *text, const char *opening, int64_t *size)
{
    struct bytes rest = *text;
    if (!take_prefix(&rest, opening) || !take_integer(&rest, size) || !take_prefix(&rest, ">") ||
        *size < 0 || *size > PATTERN_MAX_LENGTH)
        return false;
    *text = rest;
    return true;
}

// Empty at the end of the text.
static struct bytes take_word(struct bytes *text)
{
    while (text->length > 0 && isspace((unsigned char)text->data[0]))
        *text = bytes_after(*text, 1);
    struct bytes word = {text->data, 0};
    while (word.length < text->length && !isspace((unsigned char)word.data[word.length]))
        word.length++;
    *text = bytes_after(*text, word.length);
    return word;
}

// Takes what comes before `mark`, and the mark. Takes all and returns false if there is no mark.
static bool take_until(struct bytes *text, const char *mark, struct bytes *before)
{
    const char *found = memmem(text->data, text->length, mark, strlen(mark));
    *before = (struct bytes){text->data, found ? (size_t)(found - text->data) : text->length};
    *text = bytes_after(*text, before->length + (found ? strlen(mark) : 0));
    return found != NULL;
}

static bool take_piece(struct bytes *word, struct piece *piece)
{
    if (word->data[0] != '<') {
        const char *end = memchr(word->data, '<', word->length);
        *piece = (struct piece){.form = PIECE_LITERAL,
                                .literal = word->data,
                                .width = end ? (size_t)(end - word->data) : word->length};
        *word = bytes_after(*word, piece->width);
        return true;
    }
    for (size_t kind = 0; kind < COUNT_OF(blank_kinds); kind++) {
        *piece = (struct piece){PIECE_BLANK, kind, NULL, blank_kinds[kind].width};
        if (take_prefix(word, blank_kinds[kind].name))
            return true;
    }
    int64_t size = 0;
    bool is_value = take_sized(word, "<value:", &size);
    *piece = (struct piece){.form = PIECE_VALUE, .width = size};
    return is_value;
}

static void write_piece(struct compiler *compiler, const struct piece *piece, uint32_t repetition)
{
    if (piece->form == PIECE_LITERAL) {
        fwrite(piece->literal, 1, piece->width, compiler->text);
        return;
    }
    uint64_t seed = repetition;
    if (piece->form == PIECE_BLANK) {
        struct pattern *pattern = compiler->pattern;
        struct blank blank = {piece->kind, ftell(compiler->text), repetition};
        fwrite(&blank, sizeof(blank), 1, compiler->blanks);
        compiler->names_key |= blank.kind == BLANK_KEY;
        pattern->key_count += blank.kind == BLANK_OTHER;
        pattern->uses_clock |=
            blank.kind == BLANK_ID || blank.kind == BLANK_RECORD || blank.kind == BLANK_NOW;
    }
    for (size_t i = 0; i < piece->width; i++)
        putc_unlocked('a' + (int)random_below(&seed, 26), compiler->text);
}

static bool add_argument(struct compiler *compiler, struct bytes word, uint32_t repetition)
{
    struct piece piece;
    size_t width = 0;
    for (struct bytes rest = word; rest.length > 0; width += piece.width) {
        if (!take_piece(&rest, &piece))
            return fail_with(compiler->failure, "\"%.*s\" has an unknown or misplaced placeholder",
                             (int)word.length, word.data);
    }
    if (!compiler->is_writing) {
        compiler->argument_count++;
        compiler->size_bound += width + sizeof("$67108864\r\n\r\n");
        return compiler->size_bound <= PATTERN_MAX_LENGTH ||
               fail_with(compiler->failure, "a request may take %d MB at most",
                         PATTERN_MAX_LENGTH >> 20);
    }
    fprintf(compiler->text, "$%zu\r\n", width);
    while (word.length > 0 && take_piece(&word, &piece))
        write_piece(compiler, &piece, repetition);
    fputs("\r\n", compiler->text);
    return true;
}

static bool add_group(struct compiler *compiler, struct bytes *words, uint32_t count)
{
    struct bytes group;
    if (!take_until(words, "<end>", &group))
        return fail_with(compiler->failure, "<repeat:N> and <each> need an <end>");
    for (uint32_t turn = 0; turn < count; turn++) {
        struct bytes rest = group;
        for (struct bytes word; (word = take_word(&rest)).length > 0;) {
            if (!add_argument(compiler, word, turn))
                return false;
        }
    }
    return true;
}

static bool add_arguments(struct compiler *compiler, struct bytes words)
{
    bool ok = true;
    for (struct bytes word; ok && (word = take_word(&words)).length > 0;) {
        struct bytes rest = word;
        int64_t count;
        if (compiler->item_count > 0 && bytes_equal(word, BYTES("<each>"))) {
            compiler->pattern->item_count = compiler->item_count;
            ok = add_group(compiler, &words, compiler->item_count);
        } else if (take_sized(&rest, "<repeat:", &count) && rest.length == 0) {
            ok = add_group(compiler, &words, count);
        } else {
            ok = add_argument(compiler, word, 0);
        }
    }
    return ok;
}

// TYPE[N | N.. | N..M][<key>]
static bool parse_expectation(struct bytes text, struct expectation *expected)
{
    struct bytes word = take_word(&text);
    if (word.length == 0 || strchr("+:$*?", word.data[0]) == NULL)
        return false;
    expected->type = word.data[0];
    word = bytes_after(word, 1);
    if (take_integer(&word, &expected->least)) {
        if (take_prefix(&word, ".."))
            take_integer(&word, &expected->most);
        else
            expected->most = expected->least;
    }
    expected->starts_with_key = take_prefix(&word, "<key>");
    return word.length == 0 && take_word(&text).length == 0;
}

static bool add_command(struct compiler *compiler, struct bytes command)
{
    struct pattern *pattern = compiler->pattern;
    if (pattern->command_count == PATTERN_MAX_COMMANDS)
        return fail_with(compiler->failure, "a request may hold %d commands at most",
                         PATTERN_MAX_COMMANDS);
    struct expectation *expected = &pattern->expected[pattern->command_count++];
    *expected = (struct expectation){.least = INT64_MIN, .most = INT64_MAX, .source = command};
    struct bytes words;
    if (take_until(&command, "=>", &words) && !parse_expectation(command, expected))
        return fail_with(compiler->failure,
                         "\"=>%.*s\" is not a reply; write one like +, :1.., $32<key> or *0..50",
                         (int)command.length, command.data);

    compiler->is_writing = false;
    compiler->argument_count = 0;
    if (!add_arguments(compiler, words))
        return false;
    if (compiler->argument_count == 0)
        return fail_with(compiler->failure, "\"%s\" has an empty command", pattern->source);
    fprintf(compiler->text, "*%zu\r\n", compiler->argument_count);
    compiler->is_writing = true;
    return add_arguments(compiler, words);
}

static unsigned take_weight(struct bytes *text)
{
    struct bytes rest = *text;
    struct bytes word = take_word(&rest);
    int64_t weight;
    if (!take_integer(&word, &weight) || !bytes_equal(word, BYTES("%")) || weight < 1 ||
        weight > 100)
        return 100;
    *text = rest;
    return weight;
}

bool pattern_compile(struct pattern *pattern, const char *source, uint32_t item_count,
                     struct failure *failure)
{
    struct bytes rest = bytes_of_text(source);
    *pattern = (struct pattern){.source = source, .weight = take_weight(&rest)};
    char *blanks;
    size_t blanks_size;
    struct compiler compiler = {
        .pattern = pattern,
        .failure = failure,
        .item_count = item_count,
        .text = allocated(open_memstream(&pattern->text, &pattern->length)),
        .blanks = allocated(open_memstream(&blanks, &blanks_size)),
    };
    bool ok = true;
    for (bool more = true; ok && more;) {
        struct bytes command;
        more = take_until(&rest, ";", &command);
        ok = add_command(&compiler, command);
    }
    if (ferror(compiler.text) || ferror(compiler.blanks))
        ok = fail_with(failure, "out of memory for a request");
    fclose(compiler.text);
    fclose(compiler.blanks);
    pattern->blanks = (struct blank *)blanks;
    pattern->blank_count = blanks_size / sizeof(struct blank);
    pattern->key_count += compiler.names_key;
    return ok;
}

void pattern_free(struct pattern *pattern)
{
    free(pattern->text);
    free(pattern->blanks);
}

bool expectation_is_met(const struct expectation *expected, const struct reply_summary *reply,
                        uint32_t key)
{
    if (expected->type == 0)
        return !reply_is_error(reply);
    if (expected->type == '?')
        return true;
    if (reply->type != expected->type || reply->number < expected->least ||
        reply->number > expected->most)
        return false;
    if (!expected->starts_with_key)
        return true;
    char digits[NUMBER_WIDTH];
    decimal_format_eight(digits, key);
    return reply->text.length >= NUMBER_WIDTH &&
           memcmp(reply->text.data, digits, NUMBER_WIDTH) == 0;
}
