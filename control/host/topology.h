// The machine's CPUs and memory, by NUMA node.
#pragma once

#include "api/settings.h"

#define HUGE_PAGE_SIZE (UINT64_C(2) << 20)

int cpu_numa_node(unsigned cpu);
bool cpu_is_isolated(unsigned cpu);
// The node's isolated CPUs if it has any, and otherwise all but CPU 0, which the system keeps.
// One thread of each core.
struct core_list cores_pick(int numa_node);

// Without the huge pages that are reserved already.
uint64_t node_unreserved_memory(int numa_node);
// `kind` is "nr" for those reserved, or "free".
uint64_t node_huge_pages(int numa_node, const char *kind);
