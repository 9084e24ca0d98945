#pragma once

#include "replica/shard.h"

// A server's `describe_replica`.
void report_describe(const void *context, struct text *text);
