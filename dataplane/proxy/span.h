// A run of bytes inside a byte queue. It stays good until those very bytes are dropped.
#pragma once

#include "resp/reply.h"

struct span {
    const struct chunk *chunk;
    uint32_t at;
    uint32_t length;
};

// What has been added since `mark`.
static inline struct span span_since(const struct byte_queue *queue, const struct byte_mark *mark)
{
    uint32_t length = queue->length - mark->length;
    if (LIKELY(mark->tail != NULL && mark->end < mark->tail->end))
        return (struct span){mark->tail, mark->end, length};
    const struct chunk *chunk = mark->tail ? mark->tail->next : queue->head;
    return (struct span){chunk, chunk ? chunk->start : 0, length};
}

// Takes the next contiguous bytes, `limit` at most.
static inline struct bytes span_take(struct span *span, size_t limit)
{
    struct byte_cursor cursor = {span->chunk, span->at};
    struct bytes piece = byte_cursor_next(&cursor, limit < span->length ? limit : span->length);
    *span = (struct span){cursor.chunk, cursor.at, span->length - piece.length};
    return piece;
}

// The first byte of a span that is not empty, and has not been taken from.
static inline char span_first(const struct span *span)
{
    return span->chunk->data[span->at];
}

// These take `count` bytes, or all if there are fewer. A NULL `writer` drops them.
void span_copy(struct span *span, void *to, size_t count);
void span_pass(struct span *span, struct reply *writer, size_t count);

// Takes a line such as "$5". Gives its number, or -1 if it has none.
int64_t span_take_header(struct span *span);
// Takes a bulk string or a null, and writes it as it was.
void span_pass_string(struct span *span, struct reply *writer);
// Takes a bulk string. Empty if it is longer than `capacity`.
struct bytes span_take_string(struct span *span, char *buffer, size_t capacity);

// The queue's pool has room.
static inline void span_append(const struct span *span, struct byte_queue *queue)
{
    struct chunk *tail = queue->tail;
    if (LIKELY(tail != NULL && span->length <= tail->capacity - tail->end &&
               span->length <= span->chunk->end - span->at)) {
        bytes_copy(tail->data + tail->end,
                   (struct bytes){span->chunk->data + span->at, span->length});
        tail->end += span->length;
        queue->length += span->length;
        return;
    }
    for (struct span rest = *span; rest.length > 0;)
        CHECK(byte_queue_append(queue, span_take(&rest, SIZE_MAX)));
}
