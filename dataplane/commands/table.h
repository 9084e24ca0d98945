// Finds commands by name.
#pragma once

#include "commands/command.h"

#define COMMAND_TABLE_SLOTS 1024

// A name of up to 16 letters, as two overlapping words in lower case.
struct command_slot {
    uint64_t head;
    uint64_t tail;
    uint32_t length;
    // The numbers of arguments with which it is plain (see struct route): none for most commands.
    uint16_t plain_from;
    uint16_t plain_count;
    const struct command *command;
};

struct command_table {
    const struct command_family *const *families; // ends with NULL
    struct command_slot slots[COMMAND_TABLE_SLOTS];
};

void command_table_init(struct command_table *table, const struct command_family *const *families);
// In any letter case. An empty slot if there is none.
const struct command_slot *command_slot_find(const struct command_table *table, struct bytes name);

static inline const struct command *command_find(const struct command_table *table,
                                                 struct bytes name)
{
    return command_slot_find(table, name)->command;
}

const struct command *command_find_under(const struct command *parent, struct bytes name);

// The command or subcommand that a request names, whatever its arity; or NULL. `argc` is not 0.
static inline const struct command *command_resolve(const struct command_table *table,
                                                    const struct bytes *argv, size_t argc)
{
    const struct command *command = command_find(table, argv[0]);
    if (UNLIKELY(command != NULL && command->subcommands != NULL && argc > 1))
        return command_find_under(command, argv[1]);
    return command;
}
