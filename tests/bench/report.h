// A run's figures, for people and for scripts.
#pragma once

#include <stdio.h>

#include "tests/bench/load.h"

void report_table(FILE *out, const struct workload *workload, const struct load_result *result);
void report_json(FILE *out, const struct workload *workload, const struct load_result *result);
