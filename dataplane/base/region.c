#include "base/region.h"

#include <linux/mman.h>
#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <sys/mman.h>

#define SMALL_PAGE 4096

static void *map_anonymous(size_t size, int flags)
{
    void *at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return at == MAP_FAILED ? NULL : at;
}

// The kernel gives transparent huge pages only to aligned ranges.
static char *map_aligned(size_t size)
{
    char *wide = map_anonymous(size + REGION_UNIT, 0);
    if (wide == NULL)
        return NULL;
    size_t lead = -(uintptr_t)wide % REGION_UNIT;
    if (lead > 0)
        munmap(wide, lead);
    munmap(wide + lead + size, REGION_UNIT - lead);
    return wide + lead;
}

void *region_map_partly(size_t size, size_t resident_size)
{
    size = region_footprint(size);
    char *region = map_anonymous(size, MAP_HUGETLB | MAP_HUGE_2MB | MAP_POPULATE);
    if (region != NULL)
        return region;

    region = map_aligned(size);
    if (region == NULL)
        return NULL;
    madvise(region, size, MADV_HUGEPAGE);
    for (size_t at = 0; at < resident_size; at += SMALL_PAGE)
        ((volatile char *)region)[at] = 0;
    return region;
}

void *region_map(size_t size)
{
    return region_map_partly(size, region_footprint(size));
}

void region_unmap(void *region, size_t size)
{
    if (region == NULL)
        return;
    ASAN_UNPOISON_MEMORY_REGION(region, region_footprint(size));
    munmap(region, region_footprint(size));
}
