// Why set-up failed: one line for the user, which names the cause and says what to do.
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "base/compiler.h"

struct failure {
    char text[512];
};

// Returns false, so that a caller can `return fail_with(...)`.
bool fail_with(struct failure *failure, const char *format, ...) PRINTF_LIKE(2);
void failure_format(struct failure *failure, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
