// The installed node's config file, and set-up's changes to it.
#pragma once

#include "api/configuration.h"
#include "control/host/steps.h"

// What the node would start with.
bool appliance_config_load(struct configuration *configuration, struct failure *failure);
// {NAME: TEXT, or null where it has none}, as the file now stands for each name in `settings`.
// Adds a password file to `settings` if nothing else guards the node. NULL if it fails.
json_t *appliance_config_prepare(json_t *settings, struct failure *failure);
// Puts back what appliance_config_prepare returned.
bool appliance_config_restore(json_t *before, struct steps *steps);
bool appliance_config_save(json_t *settings, struct steps *steps);
