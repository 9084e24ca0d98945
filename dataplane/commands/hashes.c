// Hash commands.
#include <math.h>

#include "commands/collection_reply.h"
#include "commands/collection_write.h"
#include "commands/families.h"
#include "resp/real.h"

static void run_hset(struct call *call)
{
    serve_write(call, TYPE_HASH);
}

static void run_hmset(struct call *call)
{
    size_t added;
    if (call_write_fields(call, (struct field_write){TYPE_HASH, 2, false, NO_EXPIRY}, &added))
        reply_ok(&call->reply);
}

static void run_hsetnx(struct call *call)
{
    size_t added;
    if (call_write_fields(call, (struct field_write){TYPE_HASH, 2, true, NO_EXPIRY}, &added))
        reply_integer(&call->reply, (int64_t)added);
}

static void run_hmsetex(struct call *call)
{
    serve_write_with_ttl(call, TYPE_HASH, false);
}

static void run_hmergeex(struct call *call)
{
    serve_write_with_ttl(call, TYPE_HASH, true);
}

static void run_hget(struct call *call)
{
    serve_get(call, TYPE_HASH);
}

static void run_hmget(struct call *call)
{
    struct key key;
    if (!call_typed_key(call, KEY_READ, TYPE_HASH, &key))
        return;
    reply_array(&call->reply, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++)
        reply_field(&call->reply, &key, call->argv[i]);
}

static void run_hexists(struct call *call)
{
    serve_contains(call, TYPE_HASH);
}

static void run_hstrlen(struct call *call)
{
    struct key key;
    struct value value;
    if (call_typed_key(call, KEY_READ, TYPE_HASH, &key))
        reply_integer(&call->reply, collection_key_get(&key, call->argv[2], &value)
                                        ? (int64_t)value.bytes.length
                                        : 0);
}

static void run_hdel(struct call *call)
{
    serve_remove(call, TYPE_HASH);
}

static void run_hlen(struct call *call)
{
    serve_count(call, TYPE_HASH);
}

static void run_hgetall(struct call *call)
{
    serve_all(call, TYPE_HASH, CELL_BOTH);
}

static void run_hkeys(struct call *call)
{
    serve_all(call, TYPE_HASH, CELL_NAME);
}

static void run_hvals(struct call *call)
{
    serve_all(call, TYPE_HASH, CELL_VALUE);
}

static void run_hrandfield(struct call *call)
{
    serve_random(call, TYPE_HASH, "withvalues");
}

static void run_hscan(struct call *call)
{
    serve_scan(call, TYPE_HASH);
}

// A field that is read as a number and then written.
struct counter_field {
    struct key key;
    struct lookup lookup;
    struct bytes text; // "0" if the field is missing; empty if it is too long for a number
};

static bool open_counter(struct call *call, size_t longest, struct counter_field *field)
{
    struct tree_load load = tree_load_of(call->argv[2].length, longest);
    if (!call_typed_key(call, KEY_WRITE, TYPE_HASH, &field->key) ||
        !collection_key_reserve(call, &field->key, TYPE_HASH, load))
        return false;
    arena_ref no_root = 0;
    struct collection hash = collection_or_empty(&field->key, TYPE_HASH, &no_root);
    field->text = BYTES("0");
    if (collection_find(&hash, call_value(call, 2), &field->lookup)) {
        struct cell cell = tree_cell(field->lookup.place);
        field->text = call_number_text(call, cell_value(&field->key.store->arena, &cell));
    }
    return true;
}

static void store_counter(struct counter_field *field, struct bytes text)
{
    struct collection hash = collection_key_open(&field->key, TYPE_HASH);
    collection_put(&hash, &field->lookup, text);
    key_changed(&field->key);
}

static void run_hincrby(struct call *call)
{
    int64_t amount;
    int64_t value;
    struct counter_field field;
    if (!call_integer(call, 3, &amount) || !open_counter(call, DECIMAL_MAX_LENGTH, &field))
        return;
    if (!decimal_parse(field.text, &value)) {
        call_fail(call, "ERR hash value is not an integer");
    } else if (__builtin_add_overflow(value, amount, &value)) {
        call_fail(call, "ERR increment or decrement would overflow");
    } else {
        char digits[DECIMAL_ROOM];
        store_counter(&field, (struct bytes){digits, decimal_format(digits, value)});
        reply_integer(&call->reply, value);
    }
}

static bool read_finite(struct call *call, size_t position, long double *amount)
{
    if (!long_double_parse(call->argv[position], amount))
        return call_fail(call, ERROR_NOT_FLOAT);
    return isfinite(*amount) || call_fail(call, "ERR value is NaN or Infinity");
}

static void run_hincrbyfloat(struct call *call)
{
    long double amount;
    long double value;
    struct counter_field field;
    if (!read_finite(call, 3, &amount) || !open_counter(call, LONG_DOUBLE_ROOM, &field))
        return;
    if (!long_double_parse(field.text, &value)) {
        call_fail(call, "ERR hash value is not a float");
    } else if (!isfinite(value + amount)) {
        call_fail(call, ERROR_NOT_FINITE);
    } else {
        struct bytes text = {call->scratch, long_double_format(call->scratch, value + amount)};
        reply_bulk(&call->reply, text);
        if (call_reply_fits(call))
            store_counter(&field, text);
    }
}

#define ADDS (COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST)
#define PAIRS "field value [field value ...]"

static const struct command rows[] = {
    {"hset", run_hset, -4, ADDS, ONE_KEY, REACH_FIELD, .syntax = "key " PAIRS,
     .summary = "Sets fields, and counts the new ones."},
    {"hmset", run_hmset, -4, ADDS, ONE_KEY, REACH_FIELD, .syntax = "key " PAIRS,
     .summary = "Sets fields."},
    {"hsetnx", run_hsetnx, 4, ADDS, ONE_KEY, REACH_FIELD, .syntax = "key field value",
     .summary = "Sets a field only if it is absent."},
    {"hmsetex", run_hmsetex, -5, ADDS | COMMAND_NOT_REDIS, ONE_KEY,
     .syntax = "key milliseconds " PAIRS,
     .summary = "Sets fields and the TTL, as one step; -1 sets no TTL."},
    {"hmergeex", run_hmergeex, -5, ADDS | COMMAND_NOT_REDIS, ONE_KEY,
     .syntax = "key milliseconds " PAIRS,
     .summary = "Adds the absent fields and, if there were any, sets the TTL; -1 sets none."},
    {"hincrby", run_hincrby, 4, ADDS, ONE_KEY, REACH_FIELD, .syntax = "key field increment",
     .summary = "Adds an integer to a field."},
    {"hincrbyfloat", run_hincrbyfloat, 4, ADDS | COMMAND_RETURNS_DATA, ONE_KEY, REACH_FIELD,
     .syntax = "key field increment", .summary = "Adds a floating-point number to a field."},
    {"hdel", run_hdel, -3, COMMAND_WRITE | COMMAND_FAST, ONE_KEY, REACH_FIELD,
     .syntax = "key field [field ...]", .summary = "Removes fields, and counts them."},
    {"hget", run_hget, 3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key field",
     .summary = "Returns the value of a field."},
    {"hmget", run_hmget, -3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key field [field ...]",
     .summary = "Returns the values of fields."},
    {"hexists", run_hexists, 3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key field",
     .summary = "Tells whether a field exists."},
    {"hstrlen", run_hstrlen, 3, COMMAND_FAST, ONE_KEY, REACH_FIELD, .syntax = "key field",
     .summary = "Returns the length of a field's value."},
    {"hlen", run_hlen, 2, COMMAND_FAST, ONE_KEY, .syntax = "key", .summary = "Counts the fields."},
    {"hgetall", run_hgetall, 2, 0, ONE_KEY, REACH_LEFT | REACH_PAGE, .syntax = "key",
     .summary = "Returns all fields and values."},
    {"hkeys", run_hkeys, 2, 0, ONE_KEY, REACH_LEFT | REACH_PAGE, .syntax = "key",
     .summary = "Returns all fields."},
    {"hvals", run_hvals, 2, 0, ONE_KEY, REACH_LEFT | REACH_PAGE, .syntax = "key",
     .summary = "Returns all values."},
    {"hrandfield", run_hrandfield, -2, 0, ONE_KEY, REACH_PAGE, .syntax = "key [count [WITHVALUES]]",
     .summary = "Returns random fields, which may repeat if the count is negative."},
    {"hscan", run_hscan, -3, 0, ONE_KEY, REACH_PAGE,
     .syntax = "key cursor [MATCH pattern] [COUNT count]",
     .summary = "Walks the fields and values, some at a time."},
};

const struct command_family hash_commands = COMMAND_FAMILY("Hashes", "hash", rows);
