#include "resp/reply.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"

void reply_rewind(struct reply *reply)
{
    byte_queue_rewind(reply->queue, reply->start);
    reply_open(reply, reply->queue, reply->protocol);
}

static void write_at_tail(struct reply *reply)
{
    struct chunk *tail = reply->queue->tail;
    reply->at = tail->data + tail->end;
    reply->end = tail->data + tail->capacity;
}

void reply_rewind_to(struct reply *reply, struct byte_mark mark)
{
    byte_queue_rewind(reply->queue, mark);
    reply->missing = 0;
    reply->overflowed = false;
    write_at_tail(reply);
}

void reply_take_queue(struct reply *reply, struct byte_queue *rest)
{
    reply_commit(reply);
    byte_queue_join(reply->queue, rest);
    write_at_tail(reply);
}

NEVER_INLINE void reply_refill(struct reply *reply, size_t wanted)
{
    size_t length = reply_length(reply);
    if (UNLIKELY(length + wanted > CHUNK_PAGE_CAPACITY) && reply->long_since_ns == 0)
        reply->long_since_ns = clock_monotonic_ns();
    struct chunk *chunk = reply->overflowed ? NULL : byte_queue_grow(reply->queue, wanted);
    reply->overflowed = chunk == NULL;
    reply->at = chunk ? chunk->data : reply->sink;
    reply->end = reply->at + (chunk ? chunk->capacity : sizeof(reply->sink));
}

void reply_raw_split(struct reply *reply, struct bytes bytes)
{
    while (bytes.length > 0 && !reply->overflowed) {
        size_t count = MIN(bytes.length, (size_t)(reply->end - reply->at));
        reply->at = mempcpy(reply->at, bytes.data, count);
        bytes = bytes_after(bytes, count);
        if (bytes.length > 0)
            reply_refill(reply, bytes.length);
    }
    reply->missing += bytes.length;
}

void reply_bulk_split(struct reply *reply, struct bytes bytes)
{
    reply_bulk_open(reply, bytes.length);
    reply_raw(reply, bytes);
    reply_bulk_close(reply);
}

void reply_status(struct reply *reply, const char *text)
{
    reply_raw(reply, BYTES("+"));
    reply_raw(reply, bytes_of_text(text));
    reply_raw(reply, BYTES("\r\n"));
}

void reply_error(struct reply *reply, const char *format, ...)
{
    char line[REPLY_MAX_ERROR - 1] = "-";
    va_list arguments;
    va_start(arguments, format);
    size_t length = 1 + vsnprintf(line + 1, sizeof(line) - 1, format, arguments);
    va_end(arguments);
    length = MIN(length, sizeof(line) - 1);
    for (size_t i = 0; i < length; i++) {
        if (line[i] == '\r' || line[i] == '\n')
            line[i] = ' ';
    }
    reply_raw(reply, (struct bytes){line, length});
    reply_raw(reply, BYTES("\r\n"));
    reply->is_error = true;
}
