#include "commands/table.h"

#include <stdlib.h>

#define LONGEST_NAME 16
#define LOWER_CASE UINT64_C(0x2020202020202020)

// Setting that bit turns no other byte into a letter, and names have only letters.
ALWAYS_INLINE struct command_slot fold(struct bytes name)
{
    struct command_slot slot = {.length = name.length};
    if (name.length >= 8) {
        slot.head = load_u64(name.data);
        slot.tail = load_u64(name.data + name.length - 8);
    } else if (name.length >= 4) {
        slot.head = load_u32(name.data);
        slot.tail = load_u32(name.data + name.length - 4);
    } else {
        slot.head = (uint8_t)name.data[0] | (uint8_t)name.data[name.length / 2] << 8;
        slot.tail = (uint8_t)name.data[name.length - 1];
    }
    slot.head |= LOWER_CASE;
    slot.tail |= LOWER_CASE;
    return slot;
}

// The slot that has the name, or else the empty one where it would go.
ALWAYS_INLINE size_t slot_for(const struct command_table *table, struct command_slot name)
{
    size_t at = (name.head * 31 + name.tail) * UINT64_C(0x9e3779b97f4a7c15) >> 48;
    for (;; at++) {
        const struct command_slot *slot = &table->slots[at % COMMAND_TABLE_SLOTS];
        if ((slot->head == name.head && slot->tail == name.tail && slot->length == name.length) ||
            slot->command == NULL)
            return at % COMMAND_TABLE_SLOTS;
    }
}

static void note_plain_forms(struct command_slot *slot)
{
    const struct command *command = slot->command;
    struct key_spec keys = command->keys;
    if (keys.first != 1 || keys.count_at != 0 || command->subcommands != NULL ||
        command->flags & (COMMAND_SESSION | COMMAND_ALL_STORES))
        return;
    slot->plain_from = abs(command->arity);
    if (keys.last == 1)
        slot->plain_count = command->arity > 0 ? 1 : UINT16_MAX;
    else if (keys.last == -1 && slot->plain_from <= 1 + keys.step) // such as DEL with one key
        slot->plain_count = 1;
}

void command_table_init(struct command_table *table, const struct command_family *const *families)
{
    *table = (struct command_table){.families = families};
    for (; *families != NULL; families++) {
        for (size_t i = 0; i < (*families)->count; i++) {
            const struct command *command = &(*families)->commands[i];
            struct command_slot name = fold(bytes_of_text(command->name));
            struct command_slot *slot = &table->slots[slot_for(table, name)];
            CHECK(name.length <= LONGEST_NAME && slot->command == NULL);
            *slot = name;
            slot->command = command;
            note_plain_forms(slot);
        }
    }
}

const struct command_slot *command_slot_find(const struct command_table *table, struct bytes name)
{
    static const struct command_slot none;
    if (UNLIKELY(name.length - 1 >= LONGEST_NAME))
        return &none;
    return &table->slots[slot_for(table, fold(name))];
}

const struct command *command_find_under(const struct command *parent, struct bytes name)
{
    size_t prefix = strlen(parent->name) + 1;
    for (size_t i = 0; i < parent->subcommands->count; i++) {
        const struct command *command = &parent->subcommands->commands[i];
        if (bytes_are_word(name, command->name + prefix))
            return command;
    }
    return NULL;
}
