#include "base/failure.h"

#include <stdio.h>
#include <stdlib.h>

void failure_format(struct failure *failure, const char *format, va_list arguments)
{
    vsnprintf(failure->text, sizeof(failure->text), format, arguments);
    // The line may quote a user's text, which must not reach a terminal as control codes.
    for (char *c = failure->text; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    }
}

bool fail_with(struct failure *failure, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    failure_format(failure, format, arguments);
    va_end(arguments);
    return false;
}

void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "shrike: internal error at %s:%d: %s\n", file, line, condition);
    abort();
}
