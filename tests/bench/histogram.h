// Latencies in log-linear buckets: a quantile is off by less than one part in 64.
#pragma once

#include <stdint.h>

#define HISTOGRAM_PRECISION_BITS 6
#define HISTOGRAM_BUCKETS ((65 - HISTOGRAM_PRECISION_BITS) << HISTOGRAM_PRECISION_BITS)

struct histogram {
    uint64_t count;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    unsigned top_bit = 63 - __builtin_clzll(value | 1U << HISTOGRAM_PRECISION_BITS);
    uint64_t shift = top_bit - HISTOGRAM_PRECISION_BITS;
    histogram->buckets[(shift << HISTOGRAM_PRECISION_BITS) + (value >> shift)]++;
    histogram->count++;
}

void histogram_merge(struct histogram *into, const struct histogram *from);
// The top of the bucket that holds the quantile. 0 if the histogram is empty.
uint64_t histogram_quantile(const struct histogram *histogram, double fraction);
