#include "base/byte_queue.h"

#include <sys/param.h>

#include "base/compiler.h"

struct chunk *byte_queue_grow(struct byte_queue *queue, size_t wanted)
{
    // A queue that has outgrown one chunk is likely to go on growing.
    struct chunk *chunk = chunk_take(queue->pool, queue->tail ? CHUNK_PAGE_CAPACITY : wanted);
    if (chunk == NULL)
        return NULL;
    *(queue->tail ? &queue->tail->next : &queue->head) = chunk;
    queue->tail = chunk;
    return chunk;
}

bool byte_queue_append(struct byte_queue *queue, struct bytes bytes)
{
    struct byte_mark before = byte_queue_mark(queue);
    while (bytes.length > 0) {
        struct chunk *tail = queue->tail;
        if (tail == NULL || tail->end == tail->capacity)
            tail = byte_queue_grow(queue, bytes.length);
        if (tail == NULL) {
            byte_queue_rewind(queue, before);
            return false;
        }
        size_t count = MIN(bytes.length, tail->capacity - tail->end);
        memcpy(tail->data + tail->end, bytes.data, count);
        tail->end += count;
        queue->length += count;
        bytes = bytes_after(bytes, count);
    }
    return true;
}

void byte_queue_prepend(struct byte_queue *queue, struct byte_queue *front)
{
    if (front->head == NULL)
        return;
    front->tail->next = queue->head;
    queue->head = front->head;
    if (queue->tail == NULL)
        queue->tail = front->tail;
    queue->length += front->length;
    *front = (struct byte_queue){.pool = front->pool};
}

void byte_queue_join(struct byte_queue *queue, struct byte_queue *back)
{
    byte_queue_prepend(back, queue);
    *queue = *back;
    *back = (struct byte_queue){.pool = queue->pool};
}

void byte_queue_drop(struct byte_queue *queue, size_t count)
{
    DEBUG_CHECK(count <= queue->length);
    queue->length -= count;
    struct chunk *head = queue->head;
    while (head != NULL && count >= head->end - head->start) {
        struct chunk *next = head->next;
        count -= head->end - head->start;
        chunk_release(queue->pool, head);
        head = next;
    }
    queue->head = head;
    if (head == NULL)
        queue->tail = NULL;
    else
        head->start += count;
}

void byte_queue_clear(struct byte_queue *queue)
{
    byte_queue_drop(queue, queue->length);
}

void byte_queue_rewind(struct byte_queue *queue, struct byte_mark mark)
{
    struct chunk **link = mark.tail ? &mark.tail->next : &queue->head;
    while (*link != NULL) {
        struct chunk *added = *link;
        *link = added->next;
        chunk_release(queue->pool, added);
    }
    if (mark.tail != NULL)
        mark.tail->end = mark.end;
    queue->tail = mark.tail;
    queue->length = mark.length;
}

struct byte_cursor byte_queue_seek(const struct byte_queue *queue, size_t offset)
{
    const struct chunk *chunk = queue->head;
    if (chunk == NULL)
        return (struct byte_cursor){0};
    while (offset > chunk->end - chunk->start) {
        offset -= chunk->end - chunk->start;
        chunk = chunk->next;
    }
    return (struct byte_cursor){chunk, chunk->start + offset};
}

struct bytes byte_cursor_next(struct byte_cursor *cursor, size_t limit)
{
    const struct chunk *chunk = cursor->chunk;
    if (chunk == NULL)
        return BYTES("");
    while (cursor->at == chunk->end && chunk->next != NULL) {
        cursor->chunk = chunk = chunk->next;
        cursor->at = chunk->start;
    }
    struct bytes piece = {chunk->data + cursor->at, MIN(limit, chunk->end - cursor->at)};
    cursor->at += piece.length;
    return piece;
}

void byte_cursor_copy(struct byte_cursor *cursor, void *to, size_t count)
{
    for (size_t copied = 0; copied < count;) {
        struct bytes piece = byte_cursor_next(cursor, count - copied);
        CHECK(piece.length > 0);
        memcpy((char *)to + copied, piece.data, piece.length);
        copied += piece.length;
    }
}

bool byte_queue_append_from(struct byte_queue *queue, struct byte_cursor *from, size_t count)
{
    while (count > 0) {
        struct bytes piece = byte_cursor_next(from, count);
        CHECK(piece.length > 0);
        if (!byte_queue_append(queue, piece))
            return false;
        count -= piece.length;
    }
    return true;
}
