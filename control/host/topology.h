// The machine's CPUs and memory, by NUMA node.
#pragma once

#include "api/settings.h"

#define HUGE_PAGE_SIZE (UINT64_C(2) << 20)

bool cpu_is_on_node(unsigned cpu, int numa_node);
bool cpu_is_isolated(unsigned cpu);
// The node's isolated CPUs if it has any, and otherwise all but CPU 0, which the system keeps.
// One thread of each core.
struct core_list cores_pick(int numa_node);

uint64_t node_memory(int numa_node);
// `kind` is "nr" for those reserved, or "free".
uint64_t node_huge_pages(int numa_node, const char *kind);
