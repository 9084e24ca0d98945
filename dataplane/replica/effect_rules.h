// How each write command is recorded. A test fails for a write command that has no rule.
#pragma once

#include "commands/table.h"

enum effect_form {
    FORM_NONE,
    FORM_OWN,       // the command calls the journal itself
    FORM_REPLACE,   // it leaves each key missing, or a string, or as it was
    FORM_EXPIRY,    // it changes only the expiry, or removes the key
    FORM_DERIVE,    // it replaces its first key, by what it makes of the others
    FORM_COPY,      // it replaces its second key by the first, unless it replies 0
    FORM_RENAME,    // the same, and removes the first
    FORM_APPEND,    // it adds to the end of a string
    FORM_SET_BYTES, // it overwrites a string from an offset
    FORM_SET_BIT,
    FORM_PUSH_LEFT,
    FORM_PUSH_RIGHT,
    FORM_POP_LEFT,
    FORM_POP_RIGHT,
    FORM_POP_ANY, // from the first of its lists or sorted sets that exists
    FORM_TRIM,
    FORM_LIST_SET,
    FORM_LIST_INSERT,
    FORM_LIST_REMOVE,
    FORM_LIST_MOVE,
    FORM_NAMED,       // it changes only elements that its arguments name, alike on any node
    FORM_FIELD_FLOAT, // the same, but nodes may round differently
    FORM_RANGE,       // it removes a range, with collection_key_remove_range
    FORM_SET_MOVE,
    FORM_SET_POP,
};

#define EFFECT_RULE_SLOTS 256

struct effect_rules {
    const struct command *commands[EFFECT_RULE_SLOTS];
    uint8_t forms[EFFECT_RULE_SLOTS];
};

// Aborts if a write command has no rule.
void effect_rules_init(struct effect_rules *rules, const struct command_table *table);

// The command's place in the tables, or the free one where it would go.
static inline size_t effect_rule_place(const struct effect_rules *rules,
                                       const struct command *command)
{
    size_t place = (uintptr_t)command / sizeof(*command) % EFFECT_RULE_SLOTS;
    while (rules->commands[place] != command && rules->commands[place] != NULL)
        place = (place + 1) % EFFECT_RULE_SLOTS;
    return place;
}

static inline enum effect_form effect_form_of(const struct effect_rules *rules,
                                              const struct command *command)
{
    return rules->forms[effect_rule_place(rules, command)];
}
