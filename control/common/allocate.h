#pragma once

#include <stddef.h>

// Zeroed. The program ends if the system has no memory.
void *control_allocate(size_t size);
