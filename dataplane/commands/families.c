#include "commands/families.h"

// clang-format off
const struct command_family *const command_families[] = {
    &connection_commands,
    &client_commands,
    &server_commands,
    &info_commands,
    &config_commands,
    &slowlog_commands,
    &introspection_commands,
    &key_commands,
    &expiry_commands,
    &keyspace_commands,
    &string_commands,
    &counter_commands,
    &substring_commands,
    &list_commands,
    &timeline_commands,
    &btree_commands,
    &hash_commands,
    &set_commands,
    &set_algebra_commands,
    &zset_commands,
    &zset_range_commands,
    &zset_algebra_commands,
    &transaction_commands,
    NULL,
};
// clang-format on
