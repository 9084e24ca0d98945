// Turns a block's packed steps back into IDs.
#pragma once

#include "store/id_ends.h"

// Given the squeezed ID `dense`, writes the `count` that follow it away from `side`. Their steps
// begin at `bit`, going that way. ids[0] is the leftmost.
void id_unpack(const struct id_block *block, enum side side, uint64_t dense, unsigned bit,
               size_t count, int64_t *ids);
void id_unpack_portable(const struct id_block *block, enum side side, uint64_t dense, unsigned bit,
                        size_t count, int64_t *ids);
