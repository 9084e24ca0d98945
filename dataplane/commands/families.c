#include "commands/families.h"

// clang-format off
const struct command_family *const command_families[] = {
    &connection_commands,
    &server_commands,
    &info_commands,
    &config_commands,
    &key_commands,
    &string_commands,
    &list_commands,
    &timeline_commands,
    &transaction_commands,
    NULL,
};
// clang-format on
