#include "drivers/system_memory.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/region.h"

// The number after `label` on the first line that starts with it.
static uint64_t number_read(const char *path, const char *label, uint64_t otherwise)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return otherwise;
    uint64_t number = otherwise;
    for (char line[256]; fgets(line, sizeof(line), file) != NULL;) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        const char *digits = line + strlen(label);
        digits += strspn(digits, " \t");
        if (isdigit((unsigned char)*digits))
            number = strtoull(digits, NULL, 10);
        break;
    }
    fclose(file);
    return number;
}

uint64_t memory_resident(void)
{
    // Unlike the estimate in /proc/self/status, this one is exact.
    static const char path[] = "/proc/self/smaps_rollup";
    return 1024 * (number_read(path, "Rss:", 0) + number_read(path, "Shared_Hugetlb:", 0) +
                   number_read(path, "Private_Hugetlb:", 0));
}

uint64_t memory_free_huge(void)
{
    return REGION_UNIT *
           number_read("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "", 0);
}

uint64_t memory_available(void)
{
    return 1024 * number_read("/proc/meminfo", "MemAvailable:", UINT32_MAX) + memory_free_huge();
}

// Walks from `group` up to the root, cutting `group` as it goes.
static uint64_t group_limit(const char *mount, char *group, const char *file)
{
    uint64_t limit = UINT64_MAX;
    for (char *end = group + strcspn(group, "\n"); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        char path[2 * PATH_MAX];
        snprintf(path, sizeof(path), "%s%s/%s", mount, group, file);
        uint64_t own = number_read(path, "", UINT64_MAX);
        limit = MIN(limit, own);
    }
    return limit;
}

uint64_t memory_cgroup_limit(void)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (file == NULL)
        return UINT64_MAX;
    uint64_t limit = UINT64_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof(line), file) != NULL;) {
        char *legacy = strstr(line, ":memory:");
        uint64_t own = UINT64_MAX;
        if (strncmp(line, "0::", 3) == 0)
            own = group_limit("/sys/fs/cgroup", line + 3, "memory.max");
        else if (legacy != NULL)
            own = group_limit("/sys/fs/cgroup/memory", legacy + strlen(":memory:"),
                              "memory.limit_in_bytes");
        limit = MIN(limit, own);
    }
    fclose(file);
    return limit;
}
