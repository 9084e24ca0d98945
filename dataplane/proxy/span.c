#include "proxy/span.h"

void span_copy(struct span *span, void *to, size_t count)
{
    for (char *at = to; count > 0 && span->length > 0;) {
        struct bytes piece = span_take(span, count);
        at = bytes_copy(at, piece);
        count -= piece.length;
    }
}

void span_pass(struct span *span, struct reply *writer, size_t count)
{
    while (count > 0 && span->length > 0) {
        struct bytes piece = span_take(span, count);
        if (writer != NULL)
            reply_raw(writer, piece);
        count -= piece.length;
    }
}

static char take_byte(struct span *span)
{
    if (UNLIKELY(span->at == span->chunk->end))
        return span_take(span, 1).data[0];
    span->length--;
    return span->chunk->data[span->at++];
}

int64_t span_take_header(struct span *span)
{
    uint64_t number = 0;
    bool has_digits = false;
    bool is_negative = false;
    for (char byte; span->length > 0 && (byte = take_byte(span)) != '\n';) {
        is_negative |= byte == '-';
        if (byte >= '0' && byte <= '9') {
            number = number * 10 + (byte - '0');
            has_digits = true;
        }
    }
    return has_digits && !is_negative ? (int64_t)number : -1;
}

void span_pass_string(struct span *span, struct reply *writer)
{
    int64_t length = span_take_header(span);
    if (length < 0) {
        reply_null(writer);
        return;
    }
    reply_bulk_open(writer, length);
    span_pass(span, writer, length + 2);
}

struct bytes span_take_string(struct span *span, char *buffer, size_t capacity)
{
    int64_t length = span_take_header(span);
    if (length < 0)
        return BYTES("");
    size_t kept = (size_t)length <= capacity ? length : 0;
    span_copy(span, buffer, kept);
    span_pass(span, NULL, length - kept + 2);
    return (struct bytes){buffer, kept};
}
