// A block of 64-bit IDs that stores only the bits in which they vary.
//
// Bits that are the same in all the IDs and lie together (the unused sequence bits of a Snowflake
// ID) are cut out as the "hole". The block keeps its first and last ID, and for each pair of
// neighbours their difference less the smallest such difference, in as many bits as the largest
// needs. Timeline IDs take about 31 bits. IDs in any order, or of no pattern, only take more.
//
// A trim moves an end of the packed bits without reading them, which saves a fan-out one cache miss
// in five. The ID kept for that end then lies `hidden` steps beyond it, until the end is settled.
#pragma once

#include "store/block.h"

#define ID_BLOCK_MAX_HIDDEN 15

struct id_code {
    uint64_t bias;      // added to each stored step
    uint8_t width;      // of a step: 1 to 57 bits, or 64
    uint8_t hole_shift; // the hole's lowest bit
    uint8_t hole_width;
} __attribute__((packed));

struct id_block {
    struct block block;
    struct id_code code;
    // Every ID converts to a float within these. They let a merge skip the block unread.
    float low;
    float high;
    int64_t ends[2]; // the first and the last ID, by side
};

// Chooses the code for `count` IDs.
struct id_code id_code_for(const int64_t *ids, size_t count);

static inline size_t id_block_size(struct id_code code, size_t count)
{
    return sizeof(struct id_block) + ((count - 1) * code.width + 7) / 8;
}

// `size` is at least id_block_size.
struct block *id_block_create(struct arena *arena, struct id_code code, const int64_t *ids,
                              size_t count, size_t size, enum side open_side);
// Must come before the packed bits are moved.
void id_block_settle(struct id_block *block);
// Replaces one ID in place. False, with no change, if the code cannot express it there.
bool id_block_set(struct id_block *block, size_t offset, int64_t id);
// Costs the distance from the nearer end.
void id_block_read(const struct id_block *block, size_t first, size_t count, int64_t *ids);

static inline bool id_block_may_hold(const struct id_block *block, int64_t least, int64_t most)
{
    return (float)least <= block->high && (float)most >= block->low;
}
