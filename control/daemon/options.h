// The daemon's command line: which node it serves, and with what settings.
#pragma once

#include "api/configuration.h"
#include "api/runtime.h"

struct daemon_options {
    char folder[PATH_MAX]; // the node's runtime folder
    char **argv;           // the flags that `configuration` came from
    char **adopted;        // the same, if they are the dataplane's, and to be freed
    struct configuration configuration;
};

enum settings_outcome daemon_options_read(struct daemon_options *options, char **argv,
                                          struct failure *failure);
