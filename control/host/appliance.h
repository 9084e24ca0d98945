// Gives a NIC, huge pages and cores to the installed node, and takes them back.
//
// A record of what was done, and of how things were, is written before anything is changed. So
// each boot can do it again, and a set-up that stopped halfway can be undone.
#pragma once

#include "control/host/nic.h"
#include "control/host/steps.h"

// The texts are values for the settings of those names, or NULL.
struct appliance_wish {
    const char *nic;
    const char *address;
    const char *gateway;
    const char *cores;
    const char *memory;
};

bool appliance_set_up(const struct appliance_wish *wish, struct steps *steps);
bool appliance_boot(struct steps *steps);
bool appliance_undo(struct steps *steps);
