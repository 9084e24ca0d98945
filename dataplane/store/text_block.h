// Blocks of the formats BLOCK_RECORDS and BLOCK_MIXED. Elements here all have their bytes.
#pragma once

#include "store/block.h"

// The bytes that an element takes in a block of that format.
static inline size_t text_block_cost(enum block_format format, size_t length)
{
    return format == BLOCK_RECORDS ? length : length + (length < 0x80 ? 2 : 4);
}

static inline bool text_block_accepts(const struct block *block, size_t length)
{
    return block->count < BLOCK_MAX_ELEMENTS &&
           (block->format == BLOCK_MIXED ? length <= BLOCK_MAX_ELEMENT_LENGTH
                                         : length == block->record_length);
}

// False, with no change, if the block does not accept it or that side has no room.
bool text_block_push(struct block *block, enum side side, struct bytes bytes);
void text_block_drop(struct block *block, enum side side, size_t count);
// The elements point into the block.
void text_block_read(const struct block *block, size_t first, size_t count,
                     struct element *elements);
