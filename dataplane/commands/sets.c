// Commands on the members of sets.
#include "commands/collection_reply.h"
#include "commands/collection_write.h"
#include "commands/families.h"

// Adds the arguments from `first` on, and counts the new ones. False if the call has to return.
static bool add_members(struct call *call, struct key *key, size_t first, int64_t *added)
{
    struct tree_load load = {0};
    for (size_t i = first; i < call->argc; i++)
        tree_load_add(&load, call->argv[i].length, 0);
    struct collection_write write;
    if (!collection_write_start(&write, call, key, TYPE_SET, load))
        return false;
    *added = 0;
    for (size_t i = first; i < call->argc; i++) {
        if (!collection_write_step(&write, call->argv[i].length, 0))
            return false;
        struct lookup lookup;
        if (!collection_find(&write.collection, call_value(call, i), &lookup)) {
            collection_put(&write.collection, &lookup, BYTES(""));
            ++*added;
        }
    }
    collection_write_end(&write, key, *added > 0);
    return true;
}

static void run_sadd(struct call *call)
{
    struct key key;
    int64_t added;
    if (call_typed_key(call, KEY_WRITE, TYPE_SET, &key) && add_members(call, &key, 2, &added))
        reply_integer(&call->reply, added);
}

static void run_smove(struct call *call)
{
    struct key from = call_key(call, 1, KEY_WRITE);
    struct key to = call_key(call, 2, KEY_WRITE);
    if (from.entry != NULL &&
        (!call_expect_type(call, &from, TYPE_SET) || !call_expect_type(call, &to, TYPE_SET)))
        return;
    struct value value;
    bool is_member = collection_key_get(&from, call->argv[3], &value);
    if (is_member && from.entry != to.entry) {
        int64_t added;
        if (!add_members(call, &to, 3, &added))
            return;
        struct collection set = collection_of_key(&from);
        collection_remove(&set, call_value(call, 3));
        collection_key_shrunk(&from);
    }
    reply_integer(&call->reply, is_member);
}

static void run_spop(struct call *call)
{
    int64_t count = 1;
    struct key key;
    if (call->argc > 3) {
        call_fail(call, ERROR_SYNTAX);
        return;
    }
    if ((call->argc == 3 &&
         !call_integer_within(call, 2, 0, INT64_MAX, ERROR_NOT_POSITIVE, &count)) ||
        !call_typed_key(call, KEY_WRITE, TYPE_SET, &key))
        return;
    arena_ref no_root = 0;
    struct collection set = collection_or_empty(&key, TYPE_SET, &no_root);
    size_t total = collection_count(&set);
    struct rank_sample sample = rank_sample_start(key.store, total, MIN((size_t)count, total));
    if (call->argc == 3)
        reply_set(&call->reply, sample.left);
    else if (total == 0)
        reply_null(&call->reply);
    reply_sample(&call->reply, &set, sample, CELL_NAME);
    if (!call_reply_fits(call) || sample.left == 0)
        return;
    if (sample.left == total) {
        key_remove(&key);
        return;
    }
    for (size_t removed = 0; sample.left > 0; removed++)
        tree_remove_range(&set.tree, rank_sample_next(&sample) - removed, 1);
    collection_key_shrunk(&key);
}

static void run_srem(struct call *call)
{
    serve_remove(call, TYPE_SET);
}

static void run_scard(struct call *call)
{
    serve_count(call, TYPE_SET);
}

static void run_sismember(struct call *call)
{
    serve_contains(call, TYPE_SET);
}

static void run_smismember(struct call *call)
{
    struct key key;
    struct value value;
    if (!call_typed_key(call, KEY_READ, TYPE_SET, &key))
        return;
    reply_array(&call->reply, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++)
        reply_integer(&call->reply, collection_key_get(&key, call->argv[i], &value));
}

static void run_smembers(struct call *call)
{
    serve_all(call, TYPE_SET, CELL_NAME);
}

static void run_srandmember(struct call *call)
{
    serve_random(call, TYPE_SET, NULL);
}

static void run_sscan(struct call *call)
{
    serve_scan(call, TYPE_SET);
}

#define MEMBERS "key member [member ...]"

static const struct command rows[] = {
    {"sadd", run_sadd, -3, COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST, ONE_KEY, REACH_FIELD,
     .syntax = MEMBERS, .summary = "Adds members, and counts the new ones."},
    {"srem", run_srem, -3, COMMAND_WRITE | COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = MEMBERS,
     .summary = "Removes members, and counts them."},
    {"smove", run_smove, 4, COMMAND_WRITE | COMMAND_FAST, TWO_KEYS, REACH_LAST,
     .syntax = "source destination member", .summary = "Moves a member to another set."},
    {"spop", run_spop, -2, COMMAND_WRITE | COMMAND_RETURNS_DATA, ONE_KEY, REACH_PAGE,
     .syntax = "key [count]", .summary = "Removes and returns random members."},
    {"scard", run_scard, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "Counts the members."},
    {"sismember", run_sismember, 3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key member",
     .summary = "Tells whether a member is in the set."},
    {"smismember", run_smismember, -3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = MEMBERS,
     .summary = "Tells for each member whether it is in the set."},
    {"smembers", run_smembers, 2, 0, ONE_KEY, REACH_LEFT | REACH_PAGE, .syntax = "key",
     .summary = "Returns all members."},
    {"srandmember", run_srandmember, -2, 0, ONE_KEY, REACH_PAGE, .syntax = "key [count]",
     .summary = "Returns random members, which may repeat if the count is negative."},
    {"sscan", run_sscan, -3, 0, ONE_KEY, REACH_PAGE,
     .syntax = "key cursor [MATCH pattern] [COUNT count]",
     .summary = "Walks the members, some at a time."},
};

const struct command_family set_commands = COMMAND_FAMILY("Sets", "set", rows);
