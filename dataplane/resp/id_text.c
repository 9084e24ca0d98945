#include "resp/id_text.h"

#include <sys/param.h>

char *id_text_write_portable(char *to, const int64_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        // A length of 10 or more takes a second digit in the header.
        char *digits = to + (ids[i] >= 1000000000 || ids[i] <= -100000000 ? 5 : 4);
        size_t length = decimal_format(digits, ids[i]);
        reply_put_number(to, '$', (int64_t)length);
        to = mempcpy(digits + length, "\r\n", 2);
    }
    return to;
}

#ifdef __x86_64__
#include <immintrin.h>

#define TEN_TO_8 UINT64_C(100000000)
#define TEN_TO_16 (TEN_TO_8 * TEN_TO_8)
#define AVX2 __attribute__((target("avx2")))

// Four numbers below 10^8, each to its eight characters. As in decimal.c, each step divides every
// lane by a multiplication and a shift.
static inline AVX2 __m256i spell_eights(__m256i eights)
{
    __m256i upper = _mm256_srli_epi64(_mm256_mul_epu32(eights, _mm256_set1_epi64x(3518437209)), 45);
    __m256i lower = _mm256_sub_epi32(eights, _mm256_mul_epu32(upper, _mm256_set1_epi64x(10000)));
    __m256i fours = _mm256_or_si256(upper, _mm256_slli_epi64(lower, 32));

    upper = _mm256_srli_epi16(_mm256_mulhi_epu16(fours, _mm256_set1_epi16(5243)), 3);
    lower = _mm256_sub_epi16(fours, _mm256_mullo_epi16(upper, _mm256_set1_epi16(100)));
    __m256i pairs = _mm256_or_si256(upper, _mm256_slli_epi32(lower, 16));

    upper = _mm256_mulhi_epu16(pairs, _mm256_set1_epi16(6554));
    lower = _mm256_sub_epi16(pairs, _mm256_mullo_epi16(upper, _mm256_set1_epi16(10)));
    return _mm256_or_si256(_mm256_or_si256(upper, _mm256_slli_epi16(lower, 8)),
                           _mm256_set1_epi8('0'));
}

static inline AVX2 __m128i split_sixteen(uint64_t value)
{
    return _mm_set_epi64x((int64_t)(value % TEN_TO_8), (int64_t)(value / TEN_TO_8));
}

// Neighbours in a timeline differ only in their last 16 digits. So one ID is written in full, and
// those that follow copy its header and leading digits, two at a time.
static AVX2 char *write_with_avx2(char *to, const int64_t *ids, size_t count)
{
    for (size_t i = 0; i < count;) {
        int64_t model = ids[i++];
        char *start = to;
        to = id_text_write_portable(to, &model, 1);
        if (model < (int64_t)TEN_TO_16)
            continue;
        uint64_t base = (uint64_t)model / TEN_TO_16 * TEN_TO_16;
        uint64_t lead = load_u64(start);
        size_t size = to - start;
        // Above this, a negative ID would seem to be in range.
        for (; i + 1 < count && base <= INT64_MAX - TEN_TO_16; i += 2, to += 2 * size) {
            uint64_t first = (uint64_t)ids[i] - base;
            uint64_t second = (uint64_t)ids[i + 1] - base;
            if (first >= TEN_TO_16 || second >= TEN_TO_16)
                break;
            __m256i text =
                spell_eights(_mm256_set_m128i(split_sixteen(second), split_sixteen(first)));
            store_u64(to, lead);
            store_u64(to + size, lead);
            _mm256_storeu2_m128i((__m128i *)(to + 2 * size - 18), (__m128i *)(to + size - 18),
                                 text);
            to[size - 2] = to[2 * size - 2] = '\r';
            to[size - 1] = to[2 * size - 1] = '\n';
        }
    }
    return to;
}
#endif

char *id_text_write(char *to, const int64_t *ids, size_t count)
{
#ifdef __x86_64__
    if (count > 2 && __builtin_cpu_supports("avx2"))
        return write_with_avx2(to, ids, count);
#endif
    return id_text_write_portable(to, ids, count);
}

void reply_ids(struct reply *reply, const int64_t *ids, size_t count)
{
    for (size_t done = 0; done < count;) {
        char *at = reply_room(reply, ID_TEXT_ROOM);
        size_t fitting = MIN(count - done, (size_t)(reply->end - at) / ID_TEXT_ROOM);
        reply->at = id_text_write(at, ids + done, fitting);
        done += fitting;
    }
}
