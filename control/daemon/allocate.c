#include <stdlib.h>

#include "control/daemon/control.h"

void *control_allocate(size_t size)
{
    void *memory = calloc(1, size);
    CHECK(memory != NULL);
    return memory;
}
