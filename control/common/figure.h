// Numbers of a reply, as short text for people.
#pragma once

#include <jansson.h>
#include <time.h>

enum figure_unit {
    FIGURE_COUNT,  // 12.3k
    FIGURE_BYTES,  // 12.3 KB
    FIGURE_MICROS, // 12.3 ms
    FIGURE_SHARE,  // 12.3%
};

// Returned by value, so that `figure_of(...).text` can be an argument of printf.
struct figure {
    char text[24];
};

struct figure figure_format(double value, enum figure_unit unit);
// "-" if the field is not a number.
struct figure figure_of(const json_t *object, const char *field, enum figure_unit unit);
// The local time of day, as in 23:59:59.
struct figure figure_clock(time_t unix_seconds);
