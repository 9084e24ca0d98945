// Traffic over time, as a ring of points that are `step` seconds apart.
#pragma once

#include "control/insight/digest.h"

struct point {
    int64_t time; // when its step began
    uint64_t counters[SUMMARY_COUNTER_COUNT];
    uint64_t peak;        // requests a second, in its busiest tick
    uint32_t connections; // at its end
    float p50_us;
    float p99_us;
};

struct series {
    int64_t step;
    int64_t length;
    struct point *points;
    uint64_t latency[LATENCY_NUMBER_COUNT]; // of the newest point
};

void series_init(struct series *series, int64_t step, int64_t seconds);
void series_free(struct series *series);

// Spreads an account's traffic evenly over these seconds, which are the newest. `has_ticks` is
// false if it was gathered for so long that its ticks have wrapped round.
void series_add(struct series *series, int64_t from, int64_t to, const struct account *account,
                bool has_ticks);
// The point that holds this second. It is empty if there was no traffic, or it is no longer kept.
struct point series_at(const struct series *series, int64_t second);
// Adds up the counters, and takes the highest peak.
struct point series_sum(const struct series *series, int64_t from, int64_t to);
