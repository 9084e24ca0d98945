// Changes to the machine. Each is said before it is made; a dry run only says it.
#pragma once

#include <jansson.h>

#include "base/failure.h"

struct steps {
    bool is_dry;
    json_t *said; // if set, an array that gets the words in place of standard output
    struct failure failure;
};

void steps_announce(struct steps *steps, const char *format, ...) PRINTF_LIKE(2);
// Runs a program. The words are split at spaces, and no shell reads them.
bool steps_run(struct steps *steps, const char *format, ...) PRINTF_LIKE(2);
