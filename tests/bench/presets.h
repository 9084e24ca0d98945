// The named workloads, each written out as templates.
#pragma once

#include <stdio.h>

#include "tests/bench/workload.h"

#define PRESET_MAX_TEXT 200

struct preset_options {
    const char *name;
    bool records;
    bool push_right;
    uint64_t fanout;
    uint64_t value_size;

    unsigned text_count;
    char texts[4][PRESET_MAX_TEXT]; // the spec's templates point here
};

// Fills in what the user left out of `spec`: no templates, no keys, no length, a negative `zipf`.
bool preset_apply(struct preset_options *options, struct workload_spec *spec,
                  struct failure *failure);
void presets_describe(FILE *out);
