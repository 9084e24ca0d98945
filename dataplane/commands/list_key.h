// Keys that hold lists, for the list and timeline commands.
#pragma once

#include "commands/call.h"
#include "store/list.h"

static inline struct rope list_of_key(const struct key *key)
{
    return rope_of_entry(&key->store->arena, key->entry);
}

// What to reserve to push onto a key that may not exist yet.
static inline size_t list_key_room(const struct key *key, size_t count, size_t bytes)
{
    return list_push_room(count, bytes) +
           (key->entry ? 0 : keyspace_room(key->keyspace, 1, key->name.length, 0));
}

// Follows any change to a list: an empty one is no key.
static inline void list_key_changed(struct key *key)
{
    if (UNLIKELY(*key->entry->root == 0))
        key_remove(key);
    else
        key_changed(key);
}

// Pushes the arguments from `first` on, `count` of them.
static inline void list_push_arguments(const struct call *call, const struct rope *list,
                                       enum side side, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++) {
        struct element element = element_of_bytes(call->argv[i]);
        list_push(list, side, &element);
    }
}

static inline bool call_side(struct call *call, size_t position, enum side *side)
{
    *side = bytes_are_word(call->argv[position], "left") ? LEFT : RIGHT;
    return *side == LEFT || bytes_are_word(call->argv[position], "right") ||
           call_fail(call, ERROR_SYNTAX);
}
