// A first-in, first-out queue of bytes in a chain of chunks. An empty queue holds no chunk.
// Bytes never move, so a pointer to them is good until they are dropped.
#pragma once

#include "base/bytes.h"
#include "base/chunk_pool.h"

struct byte_queue {
    struct chunk *head;
    struct chunk *tail;
    size_t length;
    struct chunk_pool *pool;
};

// A place to read from. Dropping bytes from the queue ends its life.
struct byte_cursor {
    const struct chunk *chunk;
    uint32_t at;
};

// The end of a queue at some moment. Dropping bytes from the queue ends its life.
struct byte_mark {
    struct chunk *tail;
    size_t length;
    uint32_t end;
};

// Adds all of `bytes`, or nothing if the pool runs out.
bool byte_queue_append(struct byte_queue *queue, struct bytes bytes);
// Adds an empty tail chunk, for a writer that has `wanted` bytes to put there and then raises the
// chunk's `end` and the queue's `length`. NULL if the pool is empty.
struct chunk *byte_queue_grow(struct byte_queue *queue, size_t wanted);
// Moves all of `front`, which has the same pool, ahead of the bytes in `queue`.
void byte_queue_prepend(struct byte_queue *queue, struct byte_queue *front);
// Moves all of `back`, which has the same pool, behind the bytes in `queue`.
void byte_queue_join(struct byte_queue *queue, struct byte_queue *back);

void byte_queue_drop(struct byte_queue *queue, size_t count);
void byte_queue_clear(struct byte_queue *queue);

static inline struct byte_mark byte_queue_mark(const struct byte_queue *queue)
{
    return (struct byte_mark){queue->tail, queue->length, queue->tail ? queue->tail->end : 0};
}

// Takes back all that was added since `mark`.
void byte_queue_rewind(struct byte_queue *queue, struct byte_mark mark);

// Costs one step for each chunk before `offset`, which is at most the queue's length.
struct byte_cursor byte_queue_seek(const struct byte_queue *queue, size_t offset);
// The next contiguous bytes, `limit` at most. Empty at the end of the queue.
struct bytes byte_cursor_next(struct byte_cursor *cursor, size_t limit);
// Adds the next `count` bytes of another queue. If the pool runs out, it has added only some.
bool byte_queue_append_from(struct byte_queue *queue, struct byte_cursor *from, size_t count);
// The queue must hold `count` more bytes.
void byte_cursor_copy(struct byte_cursor *cursor, void *to, size_t count);
