#include "net/checksum.h"

typedef uint64_t lanes __attribute__((vector_size(32)));

ALWAYS_INLINE uint64_t sum_in_lanes(const char *data, size_t length)
{
    lanes low = {0};
    lanes high = {0};
    size_t at = 0;
    for (; at + sizeof(lanes) <= length; at += sizeof(lanes)) {
        lanes words;
        memcpy(&words, data + at, sizeof(words));
        low += words & UINT32_MAX;
        high += words >> 32;
    }
    low += high;
    return low[0] + low[1] + low[2] + low[3] + checksum_sum_short(NULL, data + at, length - at);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint64_t sum_with_avx2(const char *data, size_t length)
{
    return sum_in_lanes(data, length);
}
#endif

uint64_t checksum_sum_long(const char *data, size_t length)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return sum_with_avx2(data, length);
#endif
    return sum_in_lanes(data, length);
}
