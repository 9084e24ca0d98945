#include "control/host/topology.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "control/host/sysfs.h"

#define CPUS "/sys/devices/system/cpu"
#define NODES "/sys/devices/system/node"

int cpu_numa_node(unsigned cpu)
{
    char pattern[SYSFS_TEXT_SIZE];
    snprintf(pattern, sizeof(pattern), CPUS "/cpu%u/node[0-9]*", cpu);
    glob_t links;
    int numa_node = glob(pattern, 0, NULL, &links) == 0
                        ? (int)strtol(basename(links.gl_pathv[0]) + strlen("node"), NULL, 10)
                        : 0;
    globfree(&links);
    return numa_node;
}

bool cpu_is_isolated(unsigned cpu)
{
    char list[SYSFS_TEXT_SIZE];
    sysfs_line(list, CPUS "/isolated");
    return sysfs_list_has(list, cpu);
}

static struct core_list cores_where(int numa_node, bool is_isolated)
{
    struct core_list cores = {0};
    for (unsigned cpu = !is_isolated; cpu < (unsigned)get_nprocs_conf(); cpu++) {
        // A CPU that is offline has no topology.
        bool is_first_thread =
            sysfs_number(CPUS "/cpu%u/topology/thread_siblings_list", cpu) == cpu;
        if (is_first_thread && cpu_numa_node(cpu) == numa_node &&
            cpu_is_isolated(cpu) == is_isolated && cores.count < SETTINGS_MAX_CORES)
            cores.cpus[cores.count++] = cpu;
    }
    return cores;
}

struct core_list cores_pick(int numa_node)
{
    struct core_list cores = cores_where(numa_node, true);
    if (cores.count == 0)
        cores = cores_where(numa_node, false);
    cores.count = MAX(cores.count, 1U);
    return cores;
}

static uint64_t node_memory(int numa_node)
{
    char line[SYSFS_TEXT_SIZE];
    sysfs_line(line, NODES "/node%d/meminfo", numa_node);
    const char *total = strstr(line, "MemTotal:");
    return total != NULL ? strtoull(total + strlen("MemTotal:"), NULL, 10) << 10 : 0;
}

uint64_t node_huge_pages(int numa_node, const char *kind)
{
    int64_t count =
        sysfs_number(NODES "/node%d/hugepages/hugepages-2048kB/%s_hugepages", numa_node, kind);
    return MAX(count, 0);
}

uint64_t node_unreserved_memory(int numa_node)
{
    int64_t gigabytes =
        sysfs_number(NODES "/node%d/hugepages/hugepages-1048576kB/nr_hugepages", numa_node);
    uint64_t reserved =
        node_huge_pages(numa_node, "nr") * HUGE_PAGE_SIZE + ((uint64_t)MAX(gigabytes, 0) << 30);
    uint64_t total = node_memory(numa_node);
    return total - MIN(reserved, total);
}
