#pragma once

#include <stdio.h>

// The answer to --version: the release, and the commit that the program was built from.
void version_print(FILE *out, const char *program);
