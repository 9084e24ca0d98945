#include "resp/request.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/compiler.h"
#include "base/decimal.h"
#include "resp/inline_request.h"

#define SHORTEST_BULK 6

// The two kinds of line that announce a number: "*3" and "$5".
struct header_kind {
    char marker;
    const char *name;
    const char *short_name;
    int64_t least;
    int64_t most;
    int64_t most_untrusted;
};

static const struct header_kind array_header = {'*',       "multibulk", "mbulk",
                                                INT64_MIN, INT32_MAX,   10};
static const struct header_kind bulk_header = {'$', "bulk", "bulk", 0, 512 << 20, 16384};

static enum request_status refuse(char *error, const char *first, const char *second,
                                  const char *third)
{
    snprintf(error, REQUEST_ERROR_SIZE, "%s %s %s", first, second, third);
    return REQUEST_MALFORMED;
}

// `line` excludes the CR.
static enum request_status header_value(const struct header_kind *kind, struct bytes line,
                                        bool trusted, size_t *value, char *error)
{
    if (line.length == 0 || line.data[0] != kind->marker) {
        snprintf(error, REQUEST_ERROR_SIZE, "expected '$', got '%c'",
                 line.length > 0 ? line.data[0] : ' ');
        return REQUEST_MALFORMED;
    }
    int64_t number;
    if (!decimal_parse(bytes_after(line, 1), &number) || number < kind->least ||
        number > kind->most)
        return refuse(error, "invalid", kind->name, "length");
    if (!trusted && number > kind->most_untrusted)
        return refuse(error, "unauthenticated", kind->name, "length");
    *value = MAX(number, 0);
    return REQUEST_READY;
}

static enum request_status header_unfinished(const struct header_kind *kind, size_t length,
                                             char *error)
{
    return length > REQUEST_MAX_LINE ? refuse(error, "too big", kind->short_name, "count string")
                                     : REQUEST_INCOMPLETE;
}

static enum request_status inline_unfinished(size_t length, char *error)
{
    return length > REQUEST_MAX_LINE ? refuse(error, "too big", "inline", "request")
                                     : REQUEST_INCOMPLETE;
}

struct header {
    const char *after;
    size_t value;
    enum request_status status;
};

static NEVER_INLINE struct header read_any_header(const struct header_kind *kind, const char *at,
                                                  const char *end, bool trusted, char *error)
{
    struct header header = {.status = REQUEST_INCOMPLETE};
    const char *cr = memchr(at, '\r', end - at);
    if (cr == NULL) {
        header.status = header_unfinished(kind, end - at, error);
    } else if (end - cr >= 2) {
        header.after = cr + 2;
        header.status =
            header_value(kind, (struct bytes){at, cr - at}, trusted, &header.value, error);
    }
    return header;
}

// A header of up to four digits, as nearly all are. Returns its end, or NULL for any other.
// `room` is SHORTEST_BULK or more. Branches tell the header's length, so that the processor can go
// on before it has the number.
ALWAYS_INLINE const char *read_short_header(char marker, const char *at, size_t room, size_t *value)
{
    uint32_t text = load_u32(at);
    uint32_t lone = text - ((uint32_t)marker | '0' << 8 | '\r' << 16 | '\n' << 24);
    *value = lone >> 8 | lone << 24;
    if (LIKELY(*value <= 9))
        return at + 4;
    uint32_t first = (text >> 8 & 0xff) - '0';
    uint32_t next = (text >> 16 & 0xff) - '0';
    if (UNLIKELY((char)text != marker || first - 1 > 8 || next > 9))
        return NULL;
    *value = first * 10 + next;
    if (LIKELY(text >> 24 == '\r'))
        return at + 5;
    for (size_t i = 3; i <= 4 && i + 2 < room && (next = (uint8_t)at[i] - '0') <= 9; i++) {
        *value = *value * 10 + next;
        if (at[i + 1] == '\r')
            return at + i + 3;
    }
    return NULL;
}

ALWAYS_INLINE struct header read_header(const struct header_kind *kind, const char *at,
                                        const char *end, bool trusted, char *error)
{
    size_t value;
    const char *after;
    if (LIKELY(trusted && end - at >= SHORTEST_BULK &&
               (after = read_short_header(kind->marker, at, end - at, &value)) != NULL))
        return (struct header){after, value, REQUEST_READY};
    return read_any_header(kind, at, end, trusted, error);
}

bool request_parse_usual(struct bytes input, struct request_space *space,
                         struct parsed_request *request)
{
    const char *end = input.data + input.length;
    size_t argc;
    if (UNLIKELY(input.length < SHORTEST_BULK))
        return false;
    const char *at = read_short_header(array_header.marker, input.data, input.length, &argc);
    if (UNLIKELY(at == NULL || argc - 1 >= REQUEST_USUAL_ARGUMENTS ||
                 argc * sizeof(struct bytes) > request_space_left(space)))
        return false;
    struct bytes *argv = space->front;
    struct bytes *argument = argv;
    do {
        size_t length;
        if (UNLIKELY(end - at < SHORTEST_BULK ||
                     (at = read_short_header(bulk_header.marker, at, end - at, &length)) == NULL))
            return false;
        *argument = (struct bytes){at, length};
        at += length + 2;
    } while (++argument < argv + argc);
    if (UNLIKELY(at > end))
        return false;
    space->front = argument;
    *request = (struct parsed_request){argv, argc, at - input.data};
    return true;
}

static enum request_status parse_inline(struct bytes input, struct request_space *space,
                                        struct parsed_request *request, char *error)
{
    const char *lf = memchr(input.data, '\n', MIN(input.length, REQUEST_MAX_LINE + 1));
    if (lf == NULL)
        return inline_unfinished(input.length, error);
    request->length = lf + 1 - input.data;
    enum request_status status =
        inline_request_split((struct bytes){input.data, lf - input.data}, space, request);
    return status == REQUEST_MALFORMED ? refuse(error, "unbalanced", "quotes", "in request")
                                       : status;
}

enum request_status request_parse(struct bytes input, bool trusted, struct request_space *space,
                                  struct parsed_request *request, char error[REQUEST_ERROR_SIZE])
{
    if (UNLIKELY(input.data[0] != array_header.marker))
        return parse_inline(input, space, request, error);
    const char *end = input.data + input.length;
    struct header header = read_header(&array_header, input.data, end, trusted, error);
    if (UNLIKELY(header.status != REQUEST_READY))
        return header.status;
    size_t argc = header.value;
    if (UNLIKELY(argc * sizeof(struct bytes) > request_space_left(space)))
        return REQUEST_NO_SPACE;

    struct bytes *argv = space->front;
    const char *at = header.after;
    for (size_t i = 0; i < argc; i++) {
        header = read_header(&bulk_header, at, end, trusted, error);
        if (UNLIKELY(header.status != REQUEST_READY))
            return header.status;
        if (UNLIKELY((size_t)(end - header.after) < header.value + 2))
            return REQUEST_INCOMPLETE;
        argv[i] = (struct bytes){header.after, header.value};
        at = header.after + header.value + 2;
    }
    space->front += argc;
    *request = (struct parsed_request){argv, argc, at - input.data};
    return REQUEST_READY;
}

static enum request_status scan_inline(struct request_scanner *scanner, struct bytes piece,
                                       char *error)
{
    const char *lf = memchr(piece.data, '\n', piece.length);
    scanner->scanned += lf ? (size_t)(lf + 1 - piece.data) : piece.length;
    scanner->argc = scanner->scanned / 2 + 1;
    return lf ? REQUEST_READY : inline_unfinished(scanner->scanned, error);
}

// Reads a header that straddles pieces, a byte at a time. Leaves `after` at the end if unfinished.
static struct header scan_split_header(struct request_scanner *scanner,
                                       const struct header_kind *kind, const char *at,
                                       const char *end, bool trusted, char *error)
{
    for (; at < end && !scanner->line_has_ended; at++) {
        scanner->line_has_ended = *at == '\r';
        if (scanner->line_length < sizeof(scanner->line))
            scanner->line[scanner->line_length] = *at;
        scanner->line_length += !scanner->line_has_ended;
    }
    if (at == end)
        return (struct header){end, 0, header_unfinished(kind, scanner->line_length, error)};

    // A line too long to keep is too long for a number, and so is the part that was kept.
    struct bytes line = {scanner->line, MIN(scanner->line_length, sizeof(scanner->line))};
    scanner->line_length = 0;
    scanner->line_has_ended = false;
    struct header header = {.after = at + 1};
    header.status = header_value(kind, line, trusted, &header.value, error);
    return header;
}

ALWAYS_INLINE struct header scan_header(struct request_scanner *scanner,
                                        const struct header_kind *kind, const char *at,
                                        const char *end, bool trusted, char *error)
{
    if (LIKELY(scanner->line_length == 0 && !scanner->line_has_ended)) {
        struct header header = read_header(kind, at, end, trusted, error);
        if (LIKELY(header.status != REQUEST_INCOMPLETE))
            return header;
    }
    return scan_split_header(scanner, kind, at, end, trusted, error);
}

enum request_status request_scan(struct request_scanner *scanner, struct bytes piece, bool trusted,
                                 char error[REQUEST_ERROR_SIZE])
{
    if (scanner->scanned == 0)
        scanner->is_inline = piece.data[0] != array_header.marker;
    if (scanner->is_inline)
        return scan_inline(scanner, piece, error);

    const char *end = piece.data + piece.length;
    struct header header = {piece.data, 0, REQUEST_READY};
    if (scanner->argc == 0) {
        header = scan_header(scanner, &array_header, piece.data, end, trusted, error);
        scanner->argc = scanner->args_left = header.value;
    }
    size_t to_skip = scanner->to_skip;
    uint32_t args_left = scanner->args_left;
    while (header.status == REQUEST_READY) {
        if (UNLIKELY((size_t)(end - header.after) < to_skip)) {
            to_skip -= end - header.after;
            header = (struct header){end, 0, REQUEST_INCOMPLETE};
            break;
        }
        header.after += to_skip;
        to_skip = 0;
        if (args_left == 0)
            break;
        header = scan_header(scanner, &bulk_header, header.after, end, trusted, error);
        if (LIKELY(header.status == REQUEST_READY)) {
            to_skip = header.value + 2;
            args_left--;
        }
    }
    scanner->to_skip = to_skip;
    scanner->args_left = args_left;
    if (header.status != REQUEST_MALFORMED)
        scanner->scanned += header.after - piece.data;
    return header.status;
}
