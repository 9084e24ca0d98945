// Pushing and dropping at the ends of an ID block. A fan-out is little else, so these are inline.
#pragma once

#include <sys/param.h>

#include "store/id_block.h"

// A block's code, unpacked into registers.
struct codec {
    uint64_t bias;
    uint64_t step_mask;
    uint64_t below_hole;
    uint64_t hole_value;
    unsigned width;
    unsigned hole_width;
};

ALWAYS_INLINE struct codec codec_of(struct id_code code, int64_t any_id)
{
    return (struct codec){
        .bias = code.bias,
        .step_mask = UINT64_MAX >> (64 - code.width),
        .below_hole = (UINT64_C(1) << code.hole_shift) - 1,
        .hole_value = any_id & ((UINT64_C(1) << code.hole_width) - 1) << code.hole_shift,
        .width = code.width,
        .hole_width = code.hole_width,
    };
}

ALWAYS_INLINE uint64_t squeeze(const struct codec *codec, uint64_t id)
{
    return (id >> codec->hole_width & ~codec->below_hole) | (id & codec->below_hole);
}

ALWAYS_INLINE int64_t expand(const struct codec *codec, uint64_t dense)
{
    return (int64_t)((dense & ~codec->below_hole) << codec->hole_width | codec->hole_value |
                     (dense & codec->below_hole));
}

// A step is reached through the 8 bytes that end with its last byte, which never leave the block.
ALWAYS_INLINE char *step_window(const struct id_block *block, unsigned bit, unsigned width,
                                unsigned *shift)
{
    unsigned window = (bit + width + 7) / 8 - 8;
    *shift = bit - window * 8;
    return (char *)block + window;
}

// An ID less its right neighbour, both squeezed.
ALWAYS_INLINE uint64_t step_read(const struct id_block *block, const struct codec *codec,
                                 unsigned bit)
{
    unsigned shift;
    const char *window = step_window(block, bit, codec->width, &shift);
    return (load_u64(window) >> shift & codec->step_mask) + codec->bias;
}

ALWAYS_INLINE void step_write(struct id_block *block, const struct codec *codec, unsigned bit,
                              uint64_t stored)
{
    unsigned shift;
    char *window = step_window(block, bit, codec->width, &shift);
    store_u64(window, (load_u64(window) & ~(codec->step_mask << shift)) | stored << shift);
}

ALWAYS_INLINE void id_block_include(struct id_block *block, int64_t id)
{
    block->low = MIN(block->low, (float)id);
    block->high = MAX(block->high, (float)id);
}

ALWAYS_INLINE bool encode_next(const struct id_block *block, const struct codec *codec,
                               enum side side, int64_t id, uint64_t *stored)
{
    uint64_t dense = squeeze(codec, id);
    uint64_t outward = dense - squeeze(codec, block->ends[side]);
    *stored = (side == LEFT ? outward : -outward) - codec->bias;
    return *stored <= codec->step_mask && expand(codec, dense) == id &&
           block->block.count < BLOCK_MAX_ELEMENTS;
}

// Whether the code of a settled block can express `id` as the next on that side.
static inline bool id_block_accepts(const struct id_block *block, enum side side, int64_t id)
{
    struct codec codec = codec_of(block->code, block->ends[side]);
    uint64_t stored;
    return encode_next(block, &codec, side, id, &stored);
}

// False, with no change, if the code cannot express it, or that side has no room or hides IDs.
ALWAYS_INLINE bool id_block_push(struct id_block *block, enum side side, int64_t id)
{
    struct codec codec = codec_of(block->code, block->ends[side]);
    uint64_t stored;
    if (block->block.hidden[side] > 0 || !encode_next(block, &codec, side, id, &stored) ||
        block_room(&block->block, sizeof(*block), side) < codec.width)
        return false;
    if (side == LEFT) {
        block->block.start -= codec.width;
        step_write(block, &codec, block->block.start, stored);
    } else {
        step_write(block, &codec, block->block.end, stored);
        block->block.end += codec.width;
    }
    block->block.count++;
    block->ends[side] = id;
    id_block_include(block, id);
    return true;
}

// Settles one end at the ID that lies `distance` in from it.
void id_block_move_anchor(struct id_block *block, enum side side, size_t distance);

// Leaves at least one ID.
ALWAYS_INLINE void id_block_drop(struct id_block *block, enum side side, size_t count)
{
    if (LIKELY(block->block.hidden[side] + count <= ID_BLOCK_MAX_HIDDEN))
        block->block.hidden[side] += count;
    else
        id_block_move_anchor(block, side, count);
    block->block.count -= count;
    if (side == LEFT)
        block->block.start += count * block->code.width;
    else
        block->block.end -= count * block->code.width;
}
