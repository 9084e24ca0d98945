// What the kernel says about memory, in bytes.
#pragma once

#include <stdint.h>

// This process's, huge pages included.
uint64_t memory_resident(void);
// In reserved 2 MB pages that nobody uses.
uint64_t memory_free_huge(void);
// What the machine can still give without swapping, free huge pages included.
uint64_t memory_available(void);
// The tightest limit among this process's control groups. UINT64_MAX for none.
uint64_t memory_cgroup_limit(void);
