// The source of requests: which template comes next, and what fills its blanks.
//
// IDs and timestamps come from one simulated clock, which each write moves on by the gap divided
// by the number of keys. So each key sees rising times, a gap apart on average, at any request
// rate and with no state for each key.
#pragma once

#include "tests/bench/key_picker.h"
#include "tests/bench/pattern.h"

#define WORKLOAD_MAX_PATTERNS 16
// In this range of milliseconds, every ID has ID_WIDTH digits. The clock wraps at its end.
#define CLOCK_FIRST_MS (UINT64_C(1) << 38)
#define CLOCK_END_MS (UINT64_C(1) << 41)

struct source_list {
    unsigned count;
    const char *sources[WORKLOAD_MAX_PATTERNS];
};

struct workload_spec {
    struct source_list commands;
    struct source_list loads;
    uint64_t keys;
    uint64_t length; // items in each key
    double zipf;
    uint64_t gap_ms;
    uint64_t late_percent;
    uint64_t clock_ms; // 0 to follow the preloaded items
    uint64_t seed;
};

struct request {
    const struct pattern *pattern;
    uint32_t key;
    uint32_t item;
};

struct workload {
    const struct workload_spec *spec;
    bool is_preload;
    unsigned pattern_count;
    unsigned total_weight;
    uint64_t seed;
    uint64_t clock; // milliseconds, in fixed point
    uint64_t clock_step;
    struct request next_load;
    struct key_picker picker;
    // A preload has two for each template: one for a whole batch of items, one for the remainder.
    struct pattern patterns[2 * WORKLOAD_MAX_PATTERNS];
};

// Makes the endless random mix of `commands`, or the one pass of `loads` over all keys.
// The result needs workload_free even after a failure.
bool workload_init(struct workload *workload, const struct workload_spec *spec, bool is_preload,
                   struct failure *failure);
void workload_free(struct workload *workload);

// How many requests a preload makes.
uint64_t workload_preload_count(const struct workload *workload);
size_t workload_longest_request(const struct workload *workload);
uint64_t workload_clock_ms(const struct workload *workload);

struct request workload_next(struct workload *workload);
// Writes as many bytes as the request's pattern has.
void workload_write(struct workload *workload, const struct request *request, char *text);
