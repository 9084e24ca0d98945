#include "replica/effect_build.h"

#include "commands/collection_key.h"
#include "commands/list_key.h"
#include "commands/ttl.h"
#include "replica/effect_piece.h"
#include "store/string_value.h"

#define ERROR_UNEQUAL "ERR the copies differ"

static const struct effect_step *step_of(const struct call *call)
{
    return ((const struct step_route *)call->route)->step;
}

static void run_string(struct call *call)
{
    const struct effect_step *step = step_of(call);
    struct key key = call_key(call, 1, KEY_WRITE);
    if (call_reserve(call, key.store, string_room(&key, step->text.length)))
        string_set(&key, step->text, step->expiry);
}

static void run_push(struct call *call)
{
    const struct effect_step *step = step_of(call);
    const struct element *element = &step->body.push.element;
    enum side side = step->flags & PUSH_RIGHT ? RIGHT : LEFT;
    struct key key = call_key(call, 1, KEY_WRITE);
    if (!call_expect_type(call, &key, TYPE_LIST) ||
        !call_reserve(call, key.store, list_key_room(&key, 1, element->length + DECIMAL_ROOM)))
        return;
    bool is_new = key.entry == NULL;
    if (is_new)
        key_put_rooted(&key, TYPE_LIST, NO_EXPIRY);
    struct rope list = list_of_key(&key);
    if (is_new)
        list_push(&list, side, element);
    else
        list_push_capped(&list, side, element, step->body.push.max_length ?: LIST_MAX_LENGTH);
    key_changed(&key);
}

static void run_expiry(struct call *call)
{
    struct key key = call_key(call, 1, KEY_WRITE);
    if (key.entry != NULL && call_reserve(call, key.store, expiry_room(&key)))
        key_set_expiry(&key, step_of(call)->expiry);
}

static void run_rename(struct call *call)
{
    struct key from = call_key(call, 1, KEY_WRITE);
    struct key to = keyspace_key(from.keyspace, step_of(call)->text);
    key_find(&to, KEY_PEEK);
    if (from.entry != to.entry && call_reserve(call, to.store, key_copy_room(&from, &to, true)))
        key_copy(&from, &to, true);
}

// A value that comes whole has its expiry from the start.
static int64_t first_expiry(const struct effect_step *step)
{
    return step->flags & PIECE_LAST ? step->expiry : EXPIRY_UNFINISHED;
}

// These three reserve for a change of expiry too, and return false if the call has to return.
static bool add_bytes(struct call *call, struct key *key, const struct effect_step *step)
{
    size_t length = key->entry != NULL ? string_get(key).bytes.length : 0;
    if (step->range.first > length)
        return call_fail(call, ERROR_UNEQUAL);
    if (!call_reserve(call, key->store, 2 * string_room(key, 0) + blob_room(step->text.length)))
        return false;
    if (key->entry == NULL)
        string_set(key, step->text, first_expiry(step));
    else if (step->text.length > 0)
        string_write(key, step->range.first, step->text);
    return true;
}

static bool add_elements(struct call *call, struct key *key, const struct effect_step *step)
{
    size_t count = step->range.count;
    if (key->entry != NULL && value_size(key) + count > LIST_MAX_LENGTH)
        return call_fail(call, ERROR_UNEQUAL);
    // An ID among other elements is kept as text.
    size_t room =
        list_push_room(count, step->text.length + count * (DECIMAL_ROOM - sizeof(int64_t)));
    if (!call_reserve(call, key->store,
                      room + keyspace_room(key->keyspace, 1, key->name.length, 0)))
        return false;
    if (key->entry == NULL)
        key_put_rooted(key, TYPE_LIST, first_expiry(step));
    struct rope list = list_of_key(key);
    for (struct step_reader reader = {.rest = step->text}; count > 0; count--) {
        struct element element;
        step_read_element(&reader, &element);
        list_push(&list, RIGHT, &element);
    }
    return true;
}

static bool add_named(struct call *call, struct key *key, const struct effect_step *step)
{
    enum value_type type = step->body.piece.type;
    struct tree_load load = {0};
    for (struct step_reader reader = {.rest = step->text}; reader.rest.length > 0;) {
        struct named_element element = step_read_named(&reader, type);
        tree_load_add(&load, element.name.length, element.value.length);
    }
    if (!collection_key_reserve(call, key, type, load))
        return false;
    if (key->entry == NULL)
        key_put_rooted(key, type, first_expiry(step));
    struct collection collection = collection_of_key(key);
    for (struct step_reader reader = {.rest = step->text}; reader.rest.length > 0;) {
        struct named_element element = step_read_named(&reader, type);
        struct member member;
        if (type == TYPE_ZSET) {
            zset_find(&collection, value_of_bytes(element.name), &member);
            zset_put(&collection, &member, element.score);
        } else {
            collection_find(&collection, value_of_bytes(element.name), &member.lookup);
            collection_put(&collection, &member.lookup, element.value);
        }
    }
    return true;
}

static void run_piece(struct call *call)
{
    const struct effect_step *step = step_of(call);
    enum value_type type = step->body.piece.type;
    struct key key = call_key(call, 1, KEY_WRITE);
    if (!call_expect_type(call, &key, type) ||
        !(type == TYPE_STRING ? add_bytes
          : type == TYPE_LIST ? add_elements
                              : add_named)(call, &key, step) ||
        !(step->flags & PIECE_LAST))
        return;
    if (value_size(&key) == step->body.piece.final_size)
        key_set_expiry(&key, step->expiry);
    else
        call_fail(call, ERROR_UNEQUAL);
}

const struct command *step_command(enum step_kind kind)
{
    static const struct command rows[] = {
        [KIND_STRING] = {"string", run_string, 2, COMMAND_WRITE | COMMAND_GROWS, .keys = ONE_KEY},
        [KIND_PUSH] = {"push", run_push, 2, COMMAND_WRITE | COMMAND_GROWS, .keys = ONE_KEY},
        [KIND_EXPIRY] = {"expiry", run_expiry, 2, COMMAND_WRITE, .keys = ONE_KEY},
        [KIND_PIECE] = {"piece", run_piece, 2, COMMAND_WRITE | COMMAND_GROWS, .keys = ONE_KEY},
        [KIND_RENAME] = {"rename", run_rename, 2, COMMAND_WRITE, .keys = ONE_KEY},
    };
    return &rows[kind];
}
