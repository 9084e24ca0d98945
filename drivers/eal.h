// DPDK's environment, started with arguments that users never see.
#pragma once

#include "base/failure.h"

struct eal_options {
    unsigned cpu;           // the first worker's
    const char *pci_device; // the only one to probe; NULL for none
    bool uses_huge_pages;   // they are then taken as needed
    size_t heap_size;       // without huge pages, all the memory that DPDK will have
    bool has_telemetry;
    bool verbose;
};

// On return, the whole heap is resident.
bool eal_start(const struct eal_options *options, struct failure *failure);
void eal_stop(void);
// Gives back the pages that loading every driver has touched. Call it once the port runs.
void eal_trim(void);

// DPDK, libxdp and libbpf explain a failure on standard error, over many lines. This holds their
// words back, so that the user gets one line.
struct log_trap {
    int saved_fd;
    int trap_fd;
};

void log_trap_begin(struct log_trap *trap);
// Adds the first line that was held back, if any, to `failure` unless that is NULL.
void log_trap_end(struct log_trap *trap, struct failure *failure);
