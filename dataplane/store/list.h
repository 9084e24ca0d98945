// The Hybrid List: a rope of packed blocks. A push or a trim touches one block, and a position in
// the middle is found in O(log n). Only list_trim and list_remove can leave a list empty.
#pragma once

#include <sys/param.h>

#include "store/block_pack.h"

#define LIST_MAX_LENGTH (UINT32_MAX - 1)

static inline uint32_t list_length(const struct rope *list)
{
    return rope_weight(list);
}

// What to reserve to push `count` elements of `bytes` in all. An element can cost a block header
// of its own, and half of a block can stay empty. A long one fills a blob, which wastes little.
static inline size_t list_push_room(size_t count, size_t bytes)
{
    size_t waste = MIN(2 * bytes, count * 4 * BLOCK_MAX_TEXT_SIZE + bytes / 64);
    return ROPE_INSERT_ROOM + bytes + waste + count * 64;
}

// What to reserve to set or insert one element, or to remove `count` (pass 0 bytes). A block of
// IDs is at its largest once it has become text.
static inline size_t list_edit_room(size_t count, size_t bytes)
{
    return count * 4 * BLOCK_MAX_TEXT_SIZE + list_push_room(1, bytes);
}

// The element has its bytes, or an ID, or is a blob that is not attached.
void list_push(const struct rope *list, enum side side, const struct element *element);
// Needs no reservation. Gives memory back if the arena has any to do that with.
void list_trim(const struct rope *list, enum side side, uint32_t count);

// Pushes on a list that is not empty, and trims the other end to `max_length`, which is not 0.
void list_push_capped(const struct rope *list, enum side side, const struct element *element,
                      uint32_t max_length);

// Positions count from the left, and are below the length.
void list_set(const struct rope *list, uint32_t position, const struct element *element);
void list_insert(const struct rope *list, uint32_t position, enum side side,
                 const struct element *element);

// Walks a list a block at a time. A change to the list ends its life.
struct list_reader {
    const struct rope *list;
    struct block *block;
    enum side toward;
    uint32_t left;     // elements not yet reached
    uint32_t position; // of the run's leftmost element, in the list
    uint32_t first;    // the run: elements [first, first + count) of `block`
    uint32_t count;
};

// Reads up to `count` elements, starting `skipped` in from one end.
struct list_reader list_read(const struct rope *list, enum side from, uint32_t skipped,
                             uint32_t count);
// Moves on to the next run. False at the end.
bool list_next_run(struct list_reader *reader);

// Finds the elements of the reader's run that equal `sought`, which came from element_of_bytes.
// Lists their offsets in the run in reading order, and returns how many there are.
size_t list_match_run(const struct list_reader *reader, const struct element *sought,
                      uint8_t offsets[BLOCK_MAX_ELEMENTS]);

// Up to some limit of the elements that equal one sought, and the blocks that hold them.
struct list_matches {
    uint32_t count;
    uint32_t blocks;
    uint32_t skipped; // from the end to the first match
};

struct list_matches list_find(const struct rope *list, enum side from, const struct element *sought,
                              uint32_t limit);
// Reserve list_edit_room for `matches.blocks`.
void list_remove(const struct rope *list, enum side from, const struct element *sought,
                 struct list_matches matches);

void list_check(const struct rope *list);
