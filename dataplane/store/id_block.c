#include "store/id_unpack.h"

#include <sys/param.h>

// The widest step that one unaligned 8-byte load always covers.
#define WIDEST_UNALIGNED 57

_Static_assert(sizeof(struct id_block) <= CACHE_LINE, "a push reads one line of header");

static uint64_t low_bits(unsigned count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

// The longest run of constant bits below the highest that varies.
static void choose_hole(struct id_code *code, uint64_t varying)
{
    for (unsigned bit = 0; varying != 0;) {
        unsigned constant = __builtin_ctzll(varying);
        if (constant > code->hole_width) {
            code->hole_shift = bit;
            code->hole_width = constant;
        }
        varying >>= constant;
        if (varying == UINT64_MAX)
            break;
        unsigned changing = __builtin_ctzll(~varying);
        varying >>= changing;
        bit += constant + changing;
    }
}

struct id_code id_code_for(const int64_t *ids, size_t count)
{
    struct id_code code = {.width = 1};
    if (count < 2)
        return code;
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++)
        varying |= (uint64_t)ids[i] ^ (uint64_t)ids[0];
    choose_hole(&code, varying);

    struct codec codec = codec_of(code, ids[0]);
    int64_t least = INT64_MAX;
    int64_t most = INT64_MIN;
    for (size_t i = 1; i < count; i++) {
        int64_t step = (int64_t)(squeeze(&codec, ids[i - 1]) - squeeze(&codec, ids[i]));
        least = MIN(least, step);
        most = MAX(most, step);
    }
    uint64_t range = (uint64_t)most - (uint64_t)least;
    unsigned width = 64 - __builtin_clzll(range | 1);
    code.width = width > WIDEST_UNALIGNED ? 64 : width;
    // What the width leaves over is shared by both sides, for the steps still to come.
    code.bias = (uint64_t)least - (low_bits(code.width) - range) / 2;
    return code;
}

// Writes whole words in order: writing each step in place would wait on the store before it.
static void write_steps(struct id_block *block, const int64_t *ids, size_t count)
{
    struct codec codec = codec_of(block->code, ids[0]);
    char *word = (char *)block + (size_t)block->block.start / 64 * 8;
    unsigned filled = block->block.start % 64;
    uint64_t pending = 0;
    for (size_t i = 1; i < count; i++) {
        uint64_t stored = squeeze(&codec, ids[i - 1]) - squeeze(&codec, ids[i]) - codec.bias;
        pending |= stored << filled;
        filled += codec.width;
        if (filled >= 64) {
            store_u64(word, pending);
            word += 8;
            filled -= 64;
            pending = stored >> 1 >> (codec.width - filled - 1);
        }
    }
    if (filled > 0)
        store_u64(word, pending);
}

struct block *id_block_create(struct arena *arena, struct id_code code, const int64_t *ids,
                              size_t count, size_t size, enum side open_side)
{
    struct id_block *block = (struct id_block *)block_create(arena, sizeof(*block), size,
                                                             (count - 1) * code.width, open_side);
    int64_t least = ids[0];
    int64_t most = ids[0];
    for (size_t i = 1; i < count; i++) {
        least = MIN(least, ids[i]);
        most = MAX(most, ids[i]);
    }
    block->block.format = BLOCK_IDS;
    block->block.count = count;
    block->code = code;
    block->low = (float)least;
    block->high = (float)most;
    block->ends[LEFT] = ids[0];
    block->ends[RIGHT] = ids[count - 1];
    write_steps(block, ids, count);
    return &block->block;
}

// The squeezed ID that lies `distance` in from an end.
ALWAYS_INLINE uint64_t walk_in(const struct id_block *block, const struct codec *codec,
                               enum side side, size_t distance)
{
    size_t hidden = block->block.hidden[side];
    unsigned bit = side == LEFT ? block->block.start - hidden * codec->width
                                : block->block.end - distance * codec->width;
    uint64_t sum = 0;
    for (size_t i = 0; i < hidden + distance; i++, bit += codec->width)
        sum += step_read(block, codec, bit);
    return squeeze(codec, block->ends[side]) + (side == LEFT ? -sum : sum);
}

void id_block_move_anchor(struct id_block *block, enum side side, size_t distance)
{
    struct codec codec = codec_of(block->code, block->ends[side]);
    block->ends[side] = expand(&codec, walk_in(block, &codec, side, distance));
    block->block.hidden[side] = 0;
}

void id_block_settle(struct id_block *block)
{
    for (enum side side = LEFT; side <= RIGHT; side++) {
        if (block->block.hidden[side] > 0)
            id_block_move_anchor(block, side, 0);
    }
}

bool id_block_set(struct id_block *block, size_t offset, int64_t id)
{
    id_block_settle(block);
    struct codec codec = codec_of(block->code, block->ends[LEFT]);
    int64_t old;
    id_block_read(block, offset, 1, &old);
    uint64_t change = squeeze(&codec, id) - squeeze(&codec, old);
    bool has_left = offset > 0;
    bool has_right = offset + 1 < block->block.count;
    unsigned bit = block->block.start + offset * codec.width;
    uint64_t left =
        has_left ? step_read(block, &codec, bit - codec.width) - codec.bias - change : 0;
    uint64_t right = has_right ? step_read(block, &codec, bit) - codec.bias + change : 0;
    if ((left | right) > codec.step_mask || expand(&codec, squeeze(&codec, id)) != id)
        return false;

    if (has_left)
        step_write(block, &codec, bit - codec.width, left);
    else
        block->ends[LEFT] = id;
    if (has_right)
        step_write(block, &codec, bit, right);
    else
        block->ends[RIGHT] = id;
    id_block_include(block, id);
    return true;
}

void id_block_read(const struct id_block *block, size_t first, size_t count, int64_t *ids)
{
    struct codec codec = codec_of(block->code, block->ends[LEFT]);
    size_t after = block->block.count - first - count;
    if (first <= after) {
        uint64_t dense = walk_in(block, &codec, LEFT, first);
        ids[0] = expand(&codec, dense);
        id_unpack(block, LEFT, dense, block->block.start + first * codec.width, count - 1, ids + 1);
    } else {
        uint64_t dense = walk_in(block, &codec, RIGHT, after);
        ids[count - 1] = expand(&codec, dense);
        id_unpack(block, RIGHT, dense, block->block.end - after * codec.width, count - 1, ids);
    }
}
