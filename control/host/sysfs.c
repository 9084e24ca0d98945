#include "control/host/sysfs.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATH_FROM(format)                             \
    char path[PATH_MAX];                              \
    va_list arguments;                                \
    va_start(arguments, format);                      \
    vsnprintf(path, sizeof(path), format, arguments); \
    va_end(arguments)

bool sysfs_exists(const char *format, ...)
{
    PATH_FROM(format);
    return access(path, F_OK) == 0;
}

void sysfs_line(char text[SYSFS_TEXT_SIZE], const char *format, ...)
{
    PATH_FROM(format);
    FILE *file = fopen(path, "re");
    if (file == NULL || fgets(text, SYSFS_TEXT_SIZE, file) == NULL)
        text[0] = '\0';
    text[strcspn(text, "\n")] = '\0';
    if (file != NULL)
        fclose(file);
}

int64_t sysfs_number(const char *format, ...)
{
    PATH_FROM(format);
    char text[SYSFS_TEXT_SIZE];
    sysfs_line(text, "%s", path);
    char *end;
    int64_t number = strtoll(text, &end, 0);
    return end == text ? -1 : number;
}

void sysfs_link(char name[SYSFS_TEXT_SIZE], const char *format, ...)
{
    PATH_FROM(format);
    char target[PATH_MAX] = "";
    bool is_link = readlink(path, target, sizeof(target) - 1) > 0;
    snprintf(name, SYSFS_TEXT_SIZE, "%s", is_link ? basename(target) : "");
}

bool sysfs_list_has(const char *list, unsigned number)
{
    for (char *end;; list = end + 1) {
        unsigned long first = strtoul(list, &end, 10);
        if (end == list)
            return false;
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        if (number >= first && number <= last)
            return true;
        if (*end != ',')
            return false;
    }
}
