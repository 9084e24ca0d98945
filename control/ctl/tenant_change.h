// shrikectl tenant add, set and remove.
#pragma once

#include "control/ctl/ctl.h"

// argv[0] is one of those three words.
enum ctl_exit tenant_change_run(struct ctl *ctl, int argc, char **argv);
