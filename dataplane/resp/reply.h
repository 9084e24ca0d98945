// Writes a reply, in RESP2 or RESP3, straight into a byte queue.
//
// No call fails. If the queue's pool runs dry the reply has "overflowed": the rest is only
// counted, so that the caller can rewind, find that much memory and write the reply again.
#pragma once

#include "base/byte_queue.h"
#include "base/compiler.h"
#include "base/decimal.h"

// The most that reply_room gives.
#define REPLY_MAX_ROOM 512
#define REPLY_MAX_ERROR 1024

struct reply {
    char *at;
    char *end;
    struct byte_queue *queue;
    struct byte_mark start;
    size_t missing;         // bytes that were only counted, once it has overflowed
    uint64_t long_since_ns; // when it outgrew a page, by the monotonic clock; 0 until then
    int protocol;
    bool overflowed;
    bool is_error;
    char sink[REPLY_MAX_ROOM];
};

static inline void reply_open(struct reply *reply, struct byte_queue *queue, int protocol)
{
    struct byte_mark start = byte_queue_mark(queue);
    struct chunk *tail = start.tail;
    reply->end = tail ? tail->data + tail->capacity : reply->sink;
    reply->at = tail ? tail->data + start.end : reply->sink;
    reply->queue = queue;
    reply->start = start;
    reply->missing = 0;
    reply->long_since_ns = 0;
    reply->protocol = protocol;
    reply->overflowed = false;
    reply->is_error = false;
}

// Puts what was written in the queue. Writing may go on.
static inline void reply_commit(struct reply *reply)
{
    struct chunk *tail = reply->queue->tail;
    if (UNLIKELY(reply->overflowed)) {
        reply->missing += reply->at - reply->sink;
        reply->at = reply->sink;
    } else if (tail != NULL) {
        size_t end = reply->at - tail->data;
        reply->queue->length += end - tail->end;
        tail->end = end;
    }
}

// Takes back all that was written since reply_open.
void reply_rewind(struct reply *reply);
// Takes back what was written since a commit that had not overflowed, and left the queue at `mark`.
void reply_rewind_to(struct reply *reply, struct byte_mark mark);
// Goes on with all of `rest`, which has the same pool, without a copy. The reply has not
// overflowed.
void reply_take_queue(struct reply *reply, struct byte_queue *rest);

// The size of the reply so far, whether written or only counted.
static inline size_t reply_length(struct reply *reply)
{
    reply_commit(reply);
    return reply->queue->length - reply->start.length + reply->missing;
}

// Whether the queue has gained an error since `start`.
static inline bool reply_is_error_since(const struct byte_queue *queue, struct byte_mark start)
{
    if (queue->length == start.length)
        return false;
    const struct chunk *chunk = start.tail;
    if (chunk != NULL && chunk->end != start.end)
        return chunk->data[start.end] == '-';
    return (chunk != NULL ? chunk->next : queue->head)->data[0] == '-';
}

void reply_refill(struct reply *reply, size_t wanted);

// A place for up to `count` bytes. The caller then moves reply->at past those that it wrote.
static inline char *reply_room(struct reply *reply, size_t count)
{
    if (UNLIKELY((size_t)(reply->end - reply->at) < count))
        reply_refill(reply, count);
    return reply->at;
}

void reply_raw_split(struct reply *reply, struct bytes bytes);

static inline void reply_raw(struct reply *reply, struct bytes bytes)
{
    if (LIKELY(bytes.length <= (size_t)(reply->end - reply->at)))
        reply->at = mempcpy(reply->at, bytes.data, bytes.length);
    else
        reply_raw_split(reply, bytes);
}

#define REPLY_NUMBER_ROOM (DECIMAL_ROOM + 3)

// Writes a marker, a number and CRLF, and returns their end.
static inline char *reply_put_number(char *at, char marker, int64_t number)
{
    if ((uint64_t)number < 10) {
        store_u32(at, (uint32_t)marker | ('0' + number) << 8 | '\r' << 16 | '\n' << 24);
        return at + 4;
    }
    *at++ = marker;
    if ((uint64_t)number < 100) {
        unsigned small = number;
        store_u32(at, ('0' + small / 10) | ('0' + small % 10) << 8 | '\r' << 16 | '\n' << 24);
        return at + 4;
    }
    return mempcpy(at + decimal_format(at, number), "\r\n", 2);
}

ALWAYS_INLINE void reply_number_line(struct reply *reply, char marker, int64_t number)
{
    reply->at = reply_put_number(reply_room(reply, REPLY_NUMBER_ROOM), marker, number);
}

ALWAYS_INLINE void reply_integer(struct reply *reply, int64_t value)
{
    reply_number_line(reply, ':', value);
}

static inline void reply_array(struct reply *reply, size_t count)
{
    reply_number_line(reply, '*', (int64_t)count);
}

static inline void reply_set(struct reply *reply, size_t count)
{
    reply_number_line(reply, reply->protocol == 3 ? '~' : '*', (int64_t)count);
}

static inline void reply_map(struct reply *reply, size_t pairs)
{
    reply_number_line(reply, reply->protocol == 3 ? '%' : '*',
                      (int64_t)(reply->protocol == 3 ? pairs : 2 * pairs));
}

static inline void reply_ok(struct reply *reply)
{
    reply_raw(reply, BYTES("+OK\r\n"));
}

static inline struct bytes reply_null_text(const struct reply *reply)
{
    return reply->protocol == 3 ? BYTES("_\r\n") : BYTES("$-1\r\n");
}

static inline void reply_null(struct reply *reply)
{
    reply_raw(reply, reply_null_text(reply));
}

static inline void reply_null_array(struct reply *reply)
{
    reply_raw(reply, reply->protocol == 3 ? BYTES("_\r\n") : BYTES("*-1\r\n"));
}

// For a bulk string that is written in pieces, with reply_raw between these two.
static inline void reply_bulk_open(struct reply *reply, size_t length)
{
    reply_number_line(reply, '$', (int64_t)length);
}

static inline void reply_bulk_close(struct reply *reply)
{
    reply_raw(reply, BYTES("\r\n"));
}

void reply_bulk_split(struct reply *reply, struct bytes bytes);

static inline void reply_bulk(struct reply *reply, struct bytes bytes)
{
    if (UNLIKELY((size_t)(reply->end - reply->at) < REPLY_NUMBER_ROOM + bytes.length + 2)) {
        reply_bulk_split(reply, bytes);
        return;
    }
    char *at = bytes_copy(reply_put_number(reply->at, '$', (int64_t)bytes.length), bytes);
    reply->at = mempcpy(at, "\r\n", 2);
}

static inline void reply_text(struct reply *reply, const char *text)
{
    reply_bulk(reply, bytes_of_text(text));
}

void reply_status(struct reply *reply, const char *text);
// The text starts with its code, as in "ERR syntax error". Line breaks in it become spaces.
void reply_error(struct reply *reply, const char *format, ...) PRINTF_LIKE(2);
