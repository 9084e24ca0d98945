// Commands on named keys of any type.
#include "commands/keys.h"

#include "commands/call.h"
#include "commands/families.h"

ALWAYS_INLINE void count_keys(struct call *call, enum key_use use, bool removes)
{
    struct key_walk walk;
    int64_t count = 0;
    key_walk_start(&walk, call, 1, 1, call->argc - 1, 0);
    for (struct key *key; (key = key_walk_next(&walk, use)) != NULL;) {
        count += key->entry != NULL;
        if (removes && key->entry != NULL)
            key_remove(key);
    }
    reply_integer(&call->reply, count);
}

static void run_del(struct call *call)
{
    count_keys(call, KEY_PEEK, true);
}

static void run_exists(struct call *call)
{
    count_keys(call, KEY_PEEK, false);
}

static void run_touch(struct call *call)
{
    count_keys(call, KEY_READ, false);
}

static void run_type(struct call *call)
{
    struct key key = call_key(call, 1, KEY_PEEK);
    reply_status(&call->reply, key.entry != NULL ? value_type_name(key.entry->type) : "none");
}

static bool transfer_slice(struct call *call, struct key *from, struct key *to, bool move)
{
    struct staged_copy *copy = &call->session->copy;
    if (!call_check_quota(call, to->keyspace, counter_read(&to->keyspace->quota.staged)) ||
        !call_reserve(call, to->store,
                      STAGED_COPY_ROOM + keyspace_room(to->keyspace, 1, to->name.length, 0)))
        return false;
    if (copy->source == NULL)
        staged_copy_start(copy, from, to->keyspace);
    if (!staged_copy_advance(copy, from))
        return call_pause(call);
    staged_copy_finish(copy, from, to);
    if (move)
        key_remove(from);
    return true;
}

// False if it was refused the memory, or has paused.
static bool transfer(struct call *call, struct key *from, struct key *to, bool move)
{
    struct session *session = call->session;
    if (session->paused_stores == 0
            ? session->may_pause && staged_copy_suits(from, to->store)
            : session->copy.source != NULL && staged_copy_is_current(&session->copy))
        return transfer_slice(call, from, to, move);
    // A key that is being written is copied in one go, or the copy might never end.
    staged_copy_end(&session->copy);
    if (!call_reserve(call, to->store, key_copy_room(from, to, move)))
        return false;
    key_copy(from, to, move);
    return true;
}

static void run_rename(struct call *call)
{
    struct key from = call_key(call, 1, KEY_WRITE);
    struct key to = call_key(call, 2, KEY_PEEK);
    if (from.entry == NULL)
        call_fail(call, ERROR_NO_KEY);
    else if (bytes_equal(from.name, to.name) || transfer(call, &from, &to, true))
        reply_ok(&call->reply);
}

static void run_renamenx(struct call *call)
{
    struct key from = call_key(call, 1, KEY_WRITE);
    struct key to = call_key(call, 2, KEY_PEEK);
    if (from.entry == NULL)
        call_fail(call, ERROR_NO_KEY);
    else
        reply_integer(&call->reply, to.entry == NULL && transfer(call, &from, &to, true));
}

static bool parse_copy_options(struct call *call, bool *replaces)
{
    for (size_t at = 3; at < call->argc; at++) {
        int64_t database = 0;
        if (bytes_are_word(call->argv[at], "replace"))
            *replaces = true;
        else if (!bytes_are_word(call->argv[at], "db") || ++at == call->argc)
            return call_fail(call, ERROR_SYNTAX);
        else if (!call_integer_within(call, at, INT32_MIN, INT32_MAX, NULL, &database))
            return false;
        if (database != 0)
            return call_fail(call, "ERR DB index is out of range");
    }
    return !bytes_equal(call->argv[1], call->argv[2]) ||
           call_fail(call, "ERR source and destination objects are the same");
}

static void run_copy(struct call *call)
{
    bool replaces = false;
    if (!parse_copy_options(call, &replaces))
        return;
    struct key from = call_key(call, 1, KEY_READ);
    struct key to = call_key(call, 2, KEY_PEEK);
    reply_integer(&call->reply, from.entry != NULL && (replaces || to.entry == NULL) &&
                                    transfer(call, &from, &to, false));
}

static const struct command rows[] = {
    {"del", run_del, -2, COMMAND_WRITE | COMMAND_BY_KEY | COMMAND_FAST, ALL_KEYS,
     .syntax = "key [key ...]",
     .summary = "Removes keys. A large value is freed in the background."},
    {"unlink", run_del, -2, COMMAND_WRITE | COMMAND_BY_KEY | COMMAND_FAST, ALL_KEYS,
     .syntax = "key [key ...]", .summary = "The same as DEL."},
    {"exists", run_exists, -2, COMMAND_FAST, ALL_KEYS, .syntax = "key [key ...]",
     .summary = "Counts the keys that exist."},
    {"touch", run_touch, -2, COMMAND_FAST, ALL_KEYS, .syntax = "key [key ...]",
     .summary = "Counts the keys that exist, and treats them as read."},
    {"type", run_type, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "Returns string, list, hash, set, zset, btree or none."},
    {"rename", run_rename, 3, COMMAND_WRITE, TWO_KEYS, .syntax = "key newkey",
     .summary = "Renames a key, replacing any that has the new name."},
    {"renamenx", run_renamenx, 3, COMMAND_WRITE, TWO_KEYS, .syntax = "key newkey",
     .summary = "Renames a key if the new name is free."},
    {"copy", run_copy, -3, COMMAND_WRITE | COMMAND_GROWS | COMMAND_AMPLIFIES, TWO_KEYS,
     .syntax = "source destination [DB 0] [REPLACE]", .summary = "Copies a value and its expiry."},
};

const struct command_family key_commands = COMMAND_FAMILY("Keys", "generic", rows);
