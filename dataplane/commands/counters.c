// Commands that treat a string as a number.
#include <math.h>

#include "commands/call.h"
#include "commands/families.h"
#include "resp/real.h"
#include "store/string_value.h"

static struct bytes number_text(const struct call *call, const struct key *key)
{
    return key->entry == NULL ? BYTES("0") : call_number_text(call, string_get(key));
}

// Keeps the expiry.
static void store_number(struct call *call, struct key *key, struct bytes text)
{
    if (call_reserve(call, key->store, string_room(key, text.length)))
        string_set(key, text, key->entry != NULL ? entry_expiry(key->entry) : NO_EXPIRY);
}

static void add(struct call *call, int64_t amount)
{
    int64_t value;
    struct key key = call_key(call, 1, KEY_WRITE);
    if (!call_expect_type(call, &key, TYPE_STRING))
        return;
    if (!decimal_parse(number_text(call, &key), &value)) {
        call_fail(call, ERROR_NOT_INTEGER);
    } else if (__builtin_add_overflow(value, amount, &value)) {
        call_fail(call, "ERR increment or decrement would overflow");
    } else {
        char digits[DECIMAL_ROOM];
        store_number(call, &key, (struct bytes){digits, decimal_format(digits, value)});
        reply_integer(&call->reply, value);
    }
}

static void run_incr(struct call *call)
{
    add(call, 1);
}

static void run_decr(struct call *call)
{
    add(call, -1);
}

static void run_incrby(struct call *call)
{
    int64_t amount;
    if (call_integer(call, 2, &amount))
        add(call, amount);
}

static void run_decrby(struct call *call)
{
    int64_t amount;
    if (!call_integer(call, 2, &amount))
        return;
    if (amount == INT64_MIN)
        call_fail(call, "ERR decrement would overflow");
    else
        add(call, -amount);
}

static void run_incrbyfloat(struct call *call)
{
    long double value;
    long double amount;
    struct key key = call_key(call, 1, KEY_WRITE);
    if (!call_expect_type(call, &key, TYPE_STRING))
        return;
    if (!long_double_parse(number_text(call, &key), &value) ||
        !long_double_parse(call->argv[2], &amount)) {
        call_fail(call, ERROR_NOT_FLOAT);
    } else if (!isfinite(value + amount)) {
        call_fail(call, ERROR_NOT_FINITE);
    } else {
        struct bytes text = {call->scratch, long_double_format(call->scratch, value + amount)};
        reply_bulk(&call->reply, text);
        if (call_reply_fits(call))
            store_number(call, &key, text);
    }
}

#define COUNTS (COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST)

static const struct command rows[] = {
    {"incr", run_incr, 2, COUNTS, ONE_KEY, .syntax = "key",
     .summary = "Adds 1 to a 64-bit integer. A missing key counts as 0."},
    {"decr", run_decr, 2, COUNTS, ONE_KEY, .syntax = "key",
     .summary = "Subtracts 1 from an integer."},
    {"incrby", run_incrby, 3, COUNTS, ONE_KEY, .syntax = "key amount",
     .summary = "Adds to an integer."},
    {"decrby", run_decrby, 3, COUNTS, ONE_KEY, .syntax = "key amount",
     .summary = "Subtracts from an integer."},
    {"incrbyfloat", run_incrbyfloat, 3, COUNTS | COMMAND_RETURNS_DATA, ONE_KEY,
     .syntax = "key amount", .summary = "Adds to a floating-point number."},
};

const struct command_family counter_commands = COMMAND_FAMILY("Strings", "string", rows);
