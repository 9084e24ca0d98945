#include "store/id_unpack.h"

void id_unpack_portable(const struct id_block *block, enum side side, uint64_t dense, unsigned bit,
                        size_t count, int64_t *ids)
{
    struct codec codec = codec_of(block->code, block->ends[LEFT]);
    if (side == LEFT) {
        for (size_t i = 0; i < count; i++, bit += codec.width) {
            dense -= step_read(block, &codec, bit);
            ids[i] = expand(&codec, dense);
        }
    } else {
        for (size_t i = count; i-- > 0;) {
            bit -= codec.width;
            dense += step_read(block, &codec, bit);
            ids[i] = expand(&codec, dense);
        }
    }
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define LANES 4
// Eight steps fill whole bytes, so each eight lie in their windows as the eight before did.
#define GROUP 8

static inline AVX2 __m256i in_each_lane(uint64_t value)
{
    return _mm256_set1_epi64x((int64_t)value);
}

static inline AVX2 __m256i running_sums(__m256i steps)
{
    steps = _mm256_add_epi64(steps, _mm256_slli_si256(steps, 8));
    __m256i of_lower_half = _mm256_permute4x64_epi64(steps, 0x50);
    return _mm256_add_epi64(steps, _mm256_blend_epi32(_mm256_setzero_si256(), of_lower_half, 0xf0));
}

static inline AVX2 __m256i expand_lanes(const struct codec *codec, __m256i dense)
{
    __m256i below_hole = in_each_lane(codec->below_hole);
    __m256i above =
        _mm256_sllv_epi64(_mm256_andnot_si256(below_hole, dense), in_each_lane(codec->hole_width));
    return _mm256_or_si256(_mm256_or_si256(above, in_each_lane(codec->hole_value)),
                           _mm256_and_si256(dense, below_hole));
}

static inline AVX2 __m256i load_windows(const char *base, const ptrdiff_t offsets[LANES])
{
    return _mm256_set_epi64x(
        (int64_t)load_u64(base + offsets[3]), (int64_t)load_u64(base + offsets[2]),
        (int64_t)load_u64(base + offsets[1]), (int64_t)load_u64(base + offsets[0]));
}

ALWAYS_INLINE AVX2 void unpack_from(const struct id_block *block, enum side side, uint64_t dense,
                                    unsigned bit, size_t count, int64_t *ids)
{
    struct codec codec = codec_of(block->code, block->ends[LEFT]);
    ptrdiff_t stride = side == LEFT ? (ptrdiff_t)codec.width : -(ptrdiff_t)codec.width;
    const char *base = (const char *)block;
    ptrdiff_t offsets[GROUP];
    unsigned shifts[GROUP];
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < GROUP; i++)
        offsets[i] = step_window(block, bit + (i + side) * stride, codec.width, &shifts[i]) - base;

    __m256i last = in_each_lane(dense);
    size_t done = 0;
    for (; done + GROUP <= count; base += stride) {
#pragma GCC unroll 2
        for (size_t i = 0; i < GROUP; i += LANES, done += LANES) {
            __m256i steps = _mm256_srlv_epi64(
                load_windows(base, offsets + i),
                _mm256_set_epi64x(shifts[i + 3], shifts[i + 2], shifts[i + 1], shifts[i]));
            steps = _mm256_and_si256(steps, in_each_lane(codec.step_mask));
            __m256i sums = running_sums(_mm256_add_epi64(steps, in_each_lane(codec.bias)));
            __m256i total = _mm256_permute4x64_epi64(sums, 0xff);
            if (side == LEFT) {
                __m256i lanes = expand_lanes(&codec, _mm256_sub_epi64(last, sums));
                _mm256_storeu_si256((__m256i *)(ids + done), lanes);
                last = _mm256_sub_epi64(last, total);
            } else {
                __m256i lanes = expand_lanes(&codec, _mm256_add_epi64(last, sums));
                _mm256_storeu_si256((__m256i *)(ids + count - done - LANES),
                                    _mm256_permute4x64_epi64(lanes, 0x1b));
                last = _mm256_add_epi64(last, total);
            }
        }
    }
    id_unpack_portable(block, side, _mm256_extract_epi64(last, 0), bit + (ptrdiff_t)done * stride,
                       count - done, side == LEFT ? ids + done : ids);
}

static AVX2 void unpack_with_avx2(const struct id_block *block, enum side side, uint64_t dense,
                                  unsigned bit, size_t count, int64_t *ids)
{
    if (side == LEFT)
        unpack_from(block, LEFT, dense, bit, count, ids);
    else
        unpack_from(block, RIGHT, dense, bit, count, ids);
}
#endif

void id_unpack(const struct id_block *block, enum side side, uint64_t dense, unsigned bit,
               size_t count, int64_t *ids)
{
#ifdef __x86_64__
    if (count / GROUP > 1 && __builtin_cpu_supports("avx2")) {
        unpack_with_avx2(block, side, dense, bit, count, ids);
        return;
    }
#endif
    id_unpack_portable(block, side, dense, bit, count, ids);
}
