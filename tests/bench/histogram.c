#include "tests/bench/histogram.h"

#include <math.h>

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    into->count += from->count;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}

uint64_t histogram_quantile(const struct histogram *histogram, double fraction)
{
    uint64_t rank = (uint64_t)ceil(fraction * (double)histogram->count);
    uint64_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    uint64_t group = bucket >> HISTOGRAM_PRECISION_BITS;
    uint64_t shift = group > 0 ? group - 1 : 0;
    return ((bucket - (shift << HISTOGRAM_PRECISION_BITS) + 1) << shift) - 1;
}
