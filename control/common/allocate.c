#include "control/common/allocate.h"

#include <stdlib.h>

#include "base/compiler.h"

void *control_allocate(size_t size)
{
    void *memory = calloc(1, size);
    CHECK(memory != NULL);
    return memory;
}
