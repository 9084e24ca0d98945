// The command table: one family of rows in each file of commands.
#pragma once

#include "commands/command.h"

extern const struct command_family connection_commands;
extern const struct command_family client_commands;
extern const struct command_family server_commands;
extern const struct command_family info_commands;
extern const struct command_family config_commands;
extern const struct command_family slowlog_commands;
extern const struct command_family introspection_commands;
extern const struct command_family key_commands;
extern const struct command_family expiry_commands;
extern const struct command_family keyspace_commands;
extern const struct command_family string_commands;
extern const struct command_family counter_commands;
extern const struct command_family substring_commands;
extern const struct command_family list_commands;
extern const struct command_family timeline_commands;
extern const struct command_family transaction_commands;
extern const struct command_family btree_commands;
extern const struct command_family hash_commands;
extern const struct command_family set_commands;
extern const struct command_family set_algebra_commands;
extern const struct command_family zset_commands;
extern const struct command_family zset_range_commands;
extern const struct command_family zset_algebra_commands;

// Ends with NULL.
extern const struct command_family *const command_families[];
