// Redis's patterns, on any bytes: * ? [set] [^set] [a-z], and \ before a literal.
#pragma once

#include "base/bytes.h"

// Each takes time within the product of the two lengths.
bool glob_match(struct bytes pattern, struct bytes text);
bool glob_match_any_case(struct bytes pattern, struct bytes text);
