#include "replica/effect_room.h"

#include "replica/effect_follow.h"
#include "replica/effect_piece.h"
#include "resp/real.h"

// A step's kind and numbers, and what a tenant other than `default` adds.
#define STEP_ROOM (2 * VARINT_MAX_SIZE)
#define TENANT_ROOM (TENANT_MAX_NAME + VARINT_MAX_SIZE)
#define USUAL_MEMBER 128

struct extent {
    size_t length;
    size_t argc;
    size_t each; // what a payload adds to its step's arguments
};

ALWAYS_INLINE struct extent extent_of(const struct call *call, size_t overhead)
{
    const struct transaction *transaction = &call->session->transaction;
    size_t each = STEP_ROOM + overhead + (call->session->tenant != TENANT_DEFAULT) * TENANT_ROOM;
    if (call->command->flags & COMMAND_EXEC)
        return (struct extent){transaction->queued.length, 4 * (size_t)transaction->count, each};
    return (struct extent){call->request_length, call->argc, each};
}

// False unless the call's first key is of that type.
static bool find_source(const struct call *call, enum value_type type, struct key *key)
{
    *key = server_key(call->server, call->session->tenant, call->argv[1]);
    key->entry = index_find(&key->keyspace->index, key->hash, key->name);
    return key->entry != NULL && key->entry->type == type;
}

// The element that LMOVE may take from either end of its source.
static size_t moved_bytes(const struct call *call)
{
    struct key key;
    if (!find_source(call, TYPE_LIST, &key))
        return 0;
    return MAX(piece_measure(&key, 0, 1).bytes, piece_measure(&key, value_size(&key) - 1, 1).bytes);
}

static size_t popped_bytes(const struct call *call)
{
    int64_t count = 1;
    struct key key;
    if (!find_source(call, TYPE_SET, &key) ||
        (call->argc > 2 && !decimal_parse(call->argv[2], &count)) ||
        (size_t)count >= value_size(&key))
        return 0;
    struct piece sample = piece_measure(&key, 0, count > 1 ? USUAL_MEMBER * 8 : 1);
    return count * (sample.bytes / sample.count);
}

// What a write records beyond its own arguments.
ALWAYS_INLINE size_t added_bytes(const struct effects *effects, const struct call *call,
                                 size_t each)
{
    const struct command *command = call->command;
    if (command->flags & COMMAND_EXEC)
        return 0;
    if (command->flags & COMMAND_ALL_STORES)
        return SLOT_COUNT / call->server->core_count * each;
    switch (effect_form_of(&effects->rules, command)) {
    case FORM_OWN:
        return call->argc * (each + call->argv[3].length);
    case FORM_REPLACE:
        return (command->keys.step == 2 ? call->argc / 2 : call->argc) * each;
    case FORM_LIST_MOVE:
        return moved_bytes(call);
    case FORM_SET_POP:
        return popped_bytes(call);
    default:
        return 0;
    }
}

size_t effects_room(const struct effects *effects, const struct call *call, size_t overhead)
{
    struct extent extent = extent_of(call, overhead);
    return LONG_DOUBLE_ROOM + extent.length + extent.argc * sizeof(uint32_t) + extent.each +
           added_bytes(effects, call, extent.each);
}

size_t effects_copy_room(struct effects *effects, const struct call *call, unsigned slot,
                         size_t overhead)
{
    const struct unfinished *unfinished = &effect_store_of(effects, slot)->copy.unfinished;
    if (!unfinished->is_open || unfinished->slot != slot)
        return 2 * PIECE_SIZE;
    struct extent extent = extent_of(call, overhead);
    return 2 * PIECE_SIZE + extent.length + added_bytes(effects, call, extent.each) +
           follow_credit(extent.length, extent.argc) + extent.argc * extent.each;
}
