// The kernel's small files. Each function takes its path as a format.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

#define SYSFS_TEXT_SIZE 1024

bool sysfs_exists(const char *format, ...) PRINTF_LIKE(1);
// The first line, without its end. Empty if the file cannot be read.
void sysfs_line(char text[SYSFS_TEXT_SIZE], const char *format, ...) PRINTF_LIKE(2);
// Decimal, or hexadecimal after 0x. -1 if there is none.
int64_t sysfs_number(const char *format, ...) PRINTF_LIKE(1);
// The last part of a link's target. Empty if there is no link.
void sysfs_link(char name[SYSFS_TEXT_SIZE], const char *format, ...) PRINTF_LIKE(2);
// Whether a list such as "0-3,8" has the number.
bool sysfs_list_has(const char *list, unsigned number);
