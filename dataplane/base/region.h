// Large zeroed memory that is taken once, at start.
#pragma once

#include <stddef.h>

#define REGION_UNIT ((size_t)2 << 20)

// What a region of `size` bytes adds to resident memory.
static inline size_t region_footprint(size_t size)
{
    return (size + REGION_UNIT - 1) / REGION_UNIT * REGION_UNIT;
}

// Uses reserved huge pages if enough are free, and transparent ones otherwise. The memory is
// resident on return, so the data path takes no page fault. NULL if the system refuses.
void *region_map(size_t size);
// The same, but unless it gets reserved huge pages, what follows `resident_size` waits for its use.
void *region_map_partly(size_t size, size_t resident_size);
void region_unmap(void *region, size_t size);
