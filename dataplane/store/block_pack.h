// Blocks of any format: choosing one for a run of elements, and reading and resizing them.
#pragma once

#include "store/id_block.h"
#include "store/text_block.h"

// How a new or resized block is to leave room for pushes.
struct block_growth {
    enum side side;
    bool eager; // a long list's end block takes few, large steps; a lone block stays tight
};

static inline size_t block_header_size(const struct block *block)
{
    return block->format == BLOCK_IDS ? sizeof(struct id_block) : sizeof(struct block);
}

static inline size_t block_max_size(const struct block *block)
{
    return block->format == BLOCK_IDS ? BLOCK_MAX_ID_SIZE : BLOCK_MAX_TEXT_SIZE;
}

// The bytes in use. Not for BLOCK_LARGE.
static inline size_t block_used_size(const struct block *block)
{
    return block_header_size(block) + (block->end + 7U) / 8 - block->start / 8U;
}

// The size to give a block that needs `needed` bytes now.
size_t block_size_with_growth(size_t needed, size_t max_size, struct block_growth growth);

// How many of the elements, from the first on, one block would take: at least one.
size_t block_fit(struct element *elements, size_t count);
// Makes a block, not attached, of as many as fit. It takes over an element's blob.
struct block *block_pack(struct arena *arena, struct element *elements, size_t count,
                         struct block_growth growth);
// NULL if one block cannot hold them all.
struct block *block_pack_ids(struct arena *arena, const int64_t *ids, size_t count,
                             struct block_growth growth);
// The elements may point into the block.
void block_read(const struct arena *arena, const struct block *block, size_t first, size_t count,
                struct element *elements);

static inline void block_settle(struct block *block)
{
    if (block->format == BLOCK_IDS)
        id_block_settle((struct id_block *)block);
}

// These put all the free room of a settled block on `open_side`: in place, or in a new block, not
// attached, of `size`.
void block_slide(struct block *block, enum side open_side);
struct block *block_copy(struct arena *arena, const struct block *block, size_t size,
                         enum side open_side);

void block_check(const struct arena *arena, const struct block *block);
