// What set-up did, and what it found before. It is kept where only root can write.
#pragma once

#include <jansson.h>

#include "base/failure.h"

#define APPLIANCE_RECORD "/var/lib/shrike/setup.json"

struct appliance_record {
    const char *pci;
    const char *model;
    const char *kernel_driver; // empty for none
    int numa_node;
    json_int_t huge_pages; // on that node, with those that were reserved before
    json_int_t huge_pages_before;
    json_t *settings_before;
    json_t *file; // after a read, it owns the rest
};

bool appliance_record_write(const char *path, const struct appliance_record *record,
                            struct failure *failure);
bool appliance_record_read(const char *path, struct appliance_record *record,
                           struct failure *failure);
