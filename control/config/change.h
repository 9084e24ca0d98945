// Changes to a config file, each checked as a whole before it is saved.
#pragma once

#include <jansson.h>

#include "api/configuration.h"

struct config_change {
    const char *path;
    char **argv;      // the node's flags; if NULL, rules between settings are not checked
    json_t *settings; // {NAME: TEXT, or null to unset it}, or NULL
    json_t *tenant;   // see tenant_list_change, or NULL
};

// Leaves in `result` what the node now starts with.
bool config_change_save(const struct config_change *change, struct configuration *result,
                        struct failure *failure);
