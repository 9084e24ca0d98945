#include "resp/reply_reader.h"

#include <sys/param.h>

#include "base/compiler.h"
#include "base/decimal.h"

// Far above any real reply, and low enough that sums of counts cannot overflow.
#define MAX_COUNT (INT64_C(1) << 48)

static void keep(struct reply_reader *reader, struct bytes bytes)
{
    size_t count = MIN(bytes.length, REPLY_TEXT_KEPT - reader->kept_length);
    memcpy(reader->kept + reader->kept_length, bytes.data, count);
    reader->kept_length += count;
}

static bool is_crlf(const char *at)
{
    return memcmp(at, "\r\n", 2) == 0;
}

// Gives the next line without its CRLF.
static enum reply_status take_line(struct reply_reader *reader, struct bytes *input,
                                   struct bytes *line)
{
    // Nearly all lines are a few bytes long, so that a call to memchr would cost more.
    size_t length = 0;
    while (length < input->length && input->data[length] != '\n')
        length++;
    *line = (struct bytes){input->data, length};
    bool ended = length < input->length;
    *input = bytes_after(*input, length + ended);

    if (UNLIKELY(!ended || reader->kept_length > 0)) {
        keep(reader, *line);
        // A line that is cut short keeps its last byte, for the check below.
        if (length > 0)
            reader->kept[reader->kept_length - 1] = line->data[length - 1];
        if (!ended)
            return REPLY_INCOMPLETE;
        *line = (struct bytes){reader->kept, reader->kept_length};
        reader->kept_length = 0;
    }
    if (line->length < 2 || line->data[--line->length] != '\r')
        return REPLY_MALFORMED;
    return REPLY_COMPLETE;
}

static bool parse_count(struct bytes text, int64_t *count)
{
    return decimal_parse(text, count) && *count >= -1 && *count <= MAX_COUNT;
}

// Accounts for one value's header line, and describes the value.
static bool take_header(struct reply_reader *reader, struct bytes line, struct reply_summary *value)
{
    struct bytes rest = bytes_after(line, 1);
    *value = (struct reply_summary){.type = line.data[0], .text = BYTES("")};
    switch (value->type) {
    case '$':
    case '=':
    case '!':
        if (!parse_count(rest, &value->number))
            return false;
        reader->body_left = value->number < 0 ? 0 : value->number + 2;
        return true;
    case '*':
    case '~':
    case '>':
    case '%':
        if (!parse_count(rest, &value->number))
            return false;
        reader->values_left += MAX(value->number, 0) * (value->type == '%' ? 2 : 1);
        return reader->values_left <= 2 * MAX_COUNT;
    case ':':
        value->text = rest;
        return decimal_parse(rest, &value->number);
    case '_':
        value->number = -1;
        return rest.length == 0;
    case '+':
    case '-':
    case ',':
    case '#':
    case '(':
        value->text = rest;
        return true;
    default:
        return false;
    }
}

static bool is_aggregate(char type)
{
    return type == '*' || type == '%' || type == '~' || type == '>';
}

static enum reply_status take_body(struct reply_reader *reader, struct bytes *input)
{
    struct reply_summary *summary = &reader->summary;
    bool is_outermost = !is_aggregate(summary->type);
    size_t text_left = reader->body_left - MIN(reader->body_left, 2);
    struct bytes text = {input->data, MIN(text_left, input->length)};
    bool is_whole = text_left == (uint64_t)summary->number && reader->body_left <= input->length &&
                    reader->body_left >= 2;
    if (is_outermost && is_whole) {
        summary->text = text;
    } else if (is_outermost) {
        keep(reader, text);
        summary->text = (struct bytes){reader->kept, reader->kept_length};
    }
    *input = bytes_after(*input, text.length);
    reader->body_left -= text.length;

    for (; reader->body_left > 0; reader->body_left--) {
        if (input->length == 0)
            return REPLY_INCOMPLETE;
        if (input->data[0] != (reader->body_left == 2 ? '\r' : '\n'))
            return REPLY_MALFORMED;
        *input = bytes_after(*input, 1);
    }
    reader->kept_length = 0;
    return REPLY_COMPLETE;
}

// The size, header and all, of a string of under 100 bytes that lies whole at the start of
// `input`. 0 for anything else.
static size_t short_string_size(struct bytes input)
{
    if (input.length < 6 || input.data[0] != '$')
        return 0;
    unsigned first = (unsigned char)input.data[1] - (unsigned)'0';
    unsigned second = (unsigned char)input.data[2] - (unsigned)'0';
    size_t size = 0;
    if (first <= 9 && is_crlf(input.data + 2))
        size = first + 6;
    else if (first >= 1 && first <= 9 && second <= 9 && is_crlf(input.data + 3))
        size = first * 10 + second + 7;
    return size > 0 && size <= input.length && is_crlf(input.data + size - 2) ? size : 0;
}

// Skips an aggregate's short strings, which are most of a range's reply.
static void skip_short_strings(struct reply_reader *reader, struct bytes *input)
{
    struct bytes rest = *input;
    uint64_t left = reader->values_left;
    for (size_t size; left > 0 && (size = short_string_size(rest)) > 0;) {
        // While the header repeats, finding the next element need not wait for this one's digits.
        uint32_t header = load_u32(rest.data);
        char fifth = rest.data[4];
        do {
            rest = bytes_after(rest, size);
        } while (--left > 0 && rest.length >= size && load_u32(rest.data) == header &&
                 rest.data[4] == fifth && is_crlf(rest.data + size - 2));
    }
    reader->values_left = left;
    *input = rest;
}

// Takes a reply that is one short string, as most replies to reads are.
static bool take_short_string(struct reply_reader *reader, struct bytes *input)
{
    bool is_between_replies = (reader->values_left | reader->body_left | reader->kept_length) == 0;
    size_t size = is_between_replies ? short_string_size(*input) : 0;
    if (size == 0)
        return false;
    size_t header = input->data[2] == '\r' ? 4 : 5;
    struct bytes text = {input->data + header, size - header - 2};
    reader->summary = (struct reply_summary){'$', (int64_t)text.length, text};
    *input = bytes_after(*input, size);
    return true;
}

enum reply_status reply_read(struct reply_reader *reader, struct bytes *input)
{
    if (take_short_string(reader, input))
        return REPLY_COMPLETE;
    enum reply_status status = REPLY_COMPLETE;
    do {
        if (reader->body_left == 0) {
            bool is_nested = reader->values_left > 0;
            if (is_nested && reader->kept_length == 0) {
                skip_short_strings(reader, input);
                if (reader->values_left == 0)
                    break;
            }
            struct bytes line;
            status = take_line(reader, input, &line);
            if (status != REPLY_COMPLETE)
                break;
            struct reply_summary nested;
            reader->values_left -= is_nested;
            if (!take_header(reader, line, is_nested ? &nested : &reader->summary))
                return REPLY_MALFORMED;
        }
        if (reader->body_left > 0)
            status = take_body(reader, input);
    } while (status == REPLY_COMPLETE && reader->values_left > 0);
    return status;
}
