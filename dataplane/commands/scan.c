#include "commands/scan.h"

// Redis reads a cursor with strtoul, so it may be empty, or have a sign or leading zeros.
bool call_scan_cursor(struct call *call, size_t position, uint64_t *cursor)
{
    struct bytes text = call->argv[position];
    text.length = strnlen(text.data, text.length);
    bool has_sign = text.length > 1 && (text.data[0] == '-' || text.data[0] == '+');
    *cursor = 0;
    for (size_t i = has_sign; i < text.length; i++) {
        if (text.data[i] < '0' || text.data[i] > '9' ||
            __builtin_mul_overflow(*cursor, 10, cursor) ||
            __builtin_add_overflow(*cursor, text.data[i] - '0', cursor))
            return call_fail(call, "ERR invalid cursor");
    }
    if (has_sign && text.data[0] == '-')
        *cursor = -*cursor;
    return true;
}

bool call_scan_options(struct call *call, size_t first, struct scan_options *options)
{
    *options = (struct scan_options){.pattern = BYTES("*"), .count = 10};
    for (size_t at = first; at < call->argc; at += 2) {
        int64_t count = 1;
        if (at + 1 == call->argc)
            return call_fail(call, ERROR_SYNTAX);
        if (bytes_are_word(call->argv[at], "match"))
            options->pattern = call->argv[at + 1];
        else if (bytes_are_word(call->argv[at], "type") && call->command->keys.first == 0)
            options->type = call->argv[at + 1];
        else if (!bytes_are_word(call->argv[at], "count"))
            return call_fail(call, ERROR_SYNTAX);
        else if (call_integer(call, at + 1, &count))
            options->count = count;
        else
            return false;
        if (count < 1)
            return call_fail(call, ERROR_SYNTAX);
    }
    return call_check_pattern(call, options->pattern);
}

bool call_check_pattern(struct call *call, struct bytes pattern)
{
    if (pattern.length <= SCAN_MAX_PATTERN)
        return true;
    reply_error(&call->reply, "ERR pattern is longer than the limit of %d bytes", SCAN_MAX_PATTERN);
    return false;
}

void reply_scan_cursor(struct reply *reply, uint64_t cursor)
{
    char text[DECIMAL_ROOM];
    char *start = text + sizeof(text);
    do
        *--start = (char)('0' + cursor % 10);
    while ((cursor /= 10) > 0);
    reply_array(reply, 2);
    reply_bulk(reply, (struct bytes){start, text + sizeof(text) - start});
}
