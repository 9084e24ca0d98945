// Floating-point numbers as text, read and written exactly as Redis 7.0 does it.
#pragma once

#include "resp/reply.h"

// double_format may write this many bytes, whatever the length of its result.
#define DOUBLE_ROOM 48
// The same for long_double_format. Both parsers refuse text of this length or more.
#define LONG_DOUBLE_ROOM 5120

#define ERROR_NOT_FLOAT "ERR value is not a valid float"
#define ERROR_NOT_FINITE "ERR increment would produce NaN or Infinity"

// What strtod reads, "inf" included; but not NaN, a leading space, or a number out of range.
bool double_parse(struct bytes text, double *value);
bool long_double_parse(struct bytes text, long double *value);
// As Redis reads the end of a score range: empty text is 0, and a number out of range is rounded.
bool double_parse_loosely(struct bytes text, double *value);

// These return the length. The first is "%.17g".
size_t double_format(char *to, double value);
// For a finite value: 17 decimals, less the zeros at the end.
size_t long_double_format(char *to, long double value);

// A double in RESP3, and a bulk string in RESP2.
void reply_double(struct reply *reply, double value);
