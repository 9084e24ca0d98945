#include "commands/families.h"

// clang-format off
const struct command_family *const command_families[] = {
    &list_commands,
    &timeline_commands,
    &transaction_commands,
    NULL,
};
// clang-format on
