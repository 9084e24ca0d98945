#include "control/ctl/commands.h"

static enum ctl_exit run_status(struct ctl *ctl, int argc, char **argv)
{
    if (argc > 1)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[1]);
    return ctl_show(ctl, json_pack("{s:s}", "op", "status"), ctl_print_json);
}

const struct ctl_command status_command = {
    "status", "Shows whether the node serves, and how full and busy it is.",
    "Usage: shrikectl status\n", run_status};
