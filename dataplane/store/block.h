// A leaf of a Hybrid List: up to 256 elements, packed in the tightest format that they share.
// The packed bits lie in the middle of the block, so either end can grow and shrink in place.
#pragma once

#include "base/decimal.h"
#include "store/blob.h"

#define BLOCK_MAX_ELEMENTS 256
// An odd number of cache lines, so that the headers of a batch do not compete for a few cache sets.
#define BLOCK_MAX_ID_SIZE 576
#define BLOCK_MAX_TEXT_SIZE 2048
#define BLOCK_MAX_ELEMENT_LENGTH 1000

enum block_format {
    BLOCK_IDS,     // canonical integers: see id_block.h
    BLOCK_RECORDS, // elements of one length, end to end
    BLOCK_MIXED,   // each element between two copies of its length, to be read from either end
    BLOCK_LARGE,   // one element, in a blob; only the node header and one link
};

// Begins as struct node does.
struct block {
    arena_ref parent;
    uint32_t count;
    uint16_t links;
    uint8_t height;
    uint8_t format;
    uint16_t size;  // bytes
    uint16_t start; // the packed bits are [start, end), counted from the block's first byte
    uint16_t end;
    union {
        uint16_t record_length;
        uint8_t hidden[2]; // see id_block.h
    };
};

// An element on its way in or out: an ID, bytes, or both; or a blob and its length.
struct element {
    const char *data; // NULL if only the ID or the blob is known
    uint32_t length;
    arena_ref blob;
    int64_t id;
    bool is_id; // false for text out of a block, even if it is an integer's
};

static inline struct element element_of_bytes(struct bytes bytes)
{
    int64_t id = 0;
    bool is_id = decimal_parse(bytes, &id);
    return (struct element){.data = bytes.data, .length = bytes.length, .id = id, .is_id = is_id};
}

// The bytes of an element that is not a blob, which may be put in `text`.
static inline struct bytes element_text(const struct element *element, char text[DECIMAL_ROOM])
{
    return element->data != NULL ? (struct bytes){element->data, element->length}
                                 : (struct bytes){text, decimal_format(text, element->id)};
}

static inline struct value element_value(struct arena *arena, const struct element *element,
                                         char text[DECIMAL_ROOM])
{
    return element->blob != 0 ? value_of_blob(arena, element->blob)
                              : value_of_bytes(element_text(element, text));
}

static inline struct node *block_node(const struct block *block)
{
    return (struct node *)block;
}

// Free bits on that side of the packed ones.
static inline unsigned block_room(const struct block *block, size_t header_size, enum side side)
{
    return side == LEFT ? block->start - header_size * 8 : block->size * 8U - block->end;
}

// Allocates `size` bytes or more, with a place for `bits` and all the free room on `open_side`.
static inline struct block *block_create(struct arena *arena, size_t header_size, size_t size,
                                         size_t bits, enum side open_side)
{
    size = arena_round(arena, ARENA_NODE, size);
    struct block *block = arena_alloc(arena, ARENA_NODE, size);
    size_t start = open_side == LEFT ? size * 8 - bits : header_size * 8;
    *block = (struct block){.size = size, .start = start, .end = start + bits};
    return block;
}
