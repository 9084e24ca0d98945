#include "store/text_block.h"

// A length is one byte, or from 0x80 on two, of which the outer has its top bit set.
#define LONG_LENGTH 0x80U

// `inward` is 1 at an element's left edge, and -1 at its right.
static void length_write(uint8_t *outer, ptrdiff_t inward, size_t length)
{
    outer[0] = length < LONG_LENGTH ? length : LONG_LENGTH | length >> 8;
    if (length >= LONG_LENGTH)
        outer[inward] = (uint8_t)length;
}

static size_t length_read(const uint8_t *outer, ptrdiff_t inward)
{
    return outer[0] < LONG_LENGTH ? outer[0] : (outer[0] - LONG_LENGTH) << 8 | outer[inward];
}

bool text_block_push(struct block *block, enum side side, struct bytes bytes)
{
    size_t cost = text_block_cost(block->format, bytes.length);
    if (!text_block_accepts(block, bytes.length) ||
        block_room(block, sizeof(*block), side) < cost * 8)
        return false;
    uint8_t *at = (uint8_t *)block + (side == LEFT ? block->start / 8 - cost : block->end / 8U);
    bytes_copy((char *)at + (cost - bytes.length) / 2, bytes);
    if (block->format == BLOCK_MIXED) {
        length_write(at, 1, bytes.length);
        length_write(at + cost - 1, -1, bytes.length);
    }
    if (side == LEFT)
        block->start -= cost * 8;
    else
        block->end += cost * 8;
    block->count++;
    return true;
}

// The offset of the boundary that lies `distance` elements in from an end.
static size_t walk_in(const struct block *block, enum side side, size_t distance)
{
    const uint8_t *bytes = (const uint8_t *)block;
    size_t at = (side == LEFT ? block->start : block->end) / 8;
    if (block->format == BLOCK_RECORDS)
        return side == LEFT ? at + distance * block->record_length
                            : at - distance * block->record_length;
    for (size_t i = 0; i < distance; i++) {
        if (side == LEFT)
            at += text_block_cost(BLOCK_MIXED, length_read(bytes + at, 1));
        else
            at -= text_block_cost(BLOCK_MIXED, length_read(bytes + at - 1, -1));
    }
    return at;
}

void text_block_drop(struct block *block, enum side side, size_t count)
{
    *(side == LEFT ? &block->start : &block->end) = walk_in(block, side, count) * 8;
    block->count -= count;
}

void text_block_read(const struct block *block, size_t first, size_t count,
                     struct element *elements)
{
    const char *at = (const char *)block + (first <= block->count / 2
                                                ? walk_in(block, LEFT, first)
                                                : walk_in(block, RIGHT, block->count - first));
    for (size_t i = 0; i < count; i++) {
        size_t length = block->format == BLOCK_RECORDS ? block->record_length
                                                       : length_read((const uint8_t *)at, 1);
        size_t cost = text_block_cost(block->format, length);
        elements[i] = (struct element){.data = at + (cost - length) / 2, .length = length};
        at += cost;
    }
}
