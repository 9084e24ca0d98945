// Memory for set-up. The generator cannot go on without it.
#pragma once

#include <err.h>
#include <stdlib.h>

static inline void *allocated(void *memory)
{
    if (memory == NULL)
        errx(EXIT_FAILURE, "out of memory; use fewer keys, connections or smaller requests");
    return memory;
}

#define ALLOCATE(type, count) ((type *)allocated(calloc(count, sizeof(type))))
