// shrikectl's commands, in the order of --help.
#pragma once

#include "control/ctl/ctl.h"

// X(a struct ctl_command)
// clang-format off
#define CTL_COMMANDS(X) \
    X(status_command) \
    X(nodes_command) \
    X(config_command) \
    X(cluster_command) \
    X(tenant_command) \
    X(setup_command) \
    X(doctor_command) \
    X(insight_command) \
    X(log_command) \
    X(capture_command) \
    X(top_command)

// clang-format on

#define DECLARE_COMMAND(name) extern const struct ctl_command name;
CTL_COMMANDS(DECLARE_COMMAND)
#undef DECLARE_COMMAND
