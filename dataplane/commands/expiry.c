// Commands that read and change when a key expires.
#include "commands/families.h"
#include "commands/text.h"
#include "commands/ttl.h"

// Each of these that is set must hold.
struct conditions {
    bool has_none;
    bool has_one;
    bool is_later;
    bool is_sooner;
};

static bool parse_conditions(struct call *call, struct conditions *only_if)
{
    *only_if = (struct conditions){0};
    for (const struct bytes *word = call->argv + 3; word < call->argv + call->argc; word++) {
        bool *condition = bytes_are_word(*word, "nx")   ? &only_if->has_none
                          : bytes_are_word(*word, "xx") ? &only_if->has_one
                          : bytes_are_word(*word, "gt") ? &only_if->is_later
                          : bytes_are_word(*word, "lt") ? &only_if->is_sooner
                                                        : NULL;
        if (condition == NULL) {
            reply_error(&call->reply, "ERR Unsupported option %.*s", quoted_size(*word),
                        word->data);
            return false;
        }
        *condition = true;
    }
    if (only_if->has_none && (only_if->has_one || only_if->is_later || only_if->is_sooner))
        return call_fail(call,
                         "ERR NX and XX, GT or LT options at the same time are not compatible");
    return !(only_if->is_later && only_if->is_sooner) ||
           call_fail(call, "ERR GT and LT options at the same time are not compatible");
}

static bool conditions_hold(struct conditions only_if, int64_t old, int64_t expiry)
{
    if (old == NO_EXPIRY)
        return !only_if.has_one && !only_if.is_later;
    return !only_if.has_none && (!only_if.is_later || expiry > old) &&
           (!only_if.is_sooner || expiry < old);
}

static void expire(struct call *call, enum ttl_form form)
{
    struct conditions only_if;
    int64_t expiry;
    if (!parse_conditions(call, &only_if) || !call_signed_ttl(call, 2, form, &expiry))
        return;
    struct key key = call_key(call, 1, KEY_WRITE);
    bool applies = key.entry != NULL && conditions_hold(only_if, entry_expiry(key.entry), expiry);
    if (applies && expiry <= call->now_ms)
        key_remove(&key);
    else if (applies && call_reserve(call, key.store, expiry_room(&key)))
        key_set_expiry(&key, expiry);
    reply_integer(&call->reply, applies);
}

static void run_expire(struct call *call)
{
    expire(call, TTL_SECONDS);
}

static void run_pexpire(struct call *call)
{
    expire(call, TTL_MILLISECONDS);
}

static void run_expireat(struct call *call)
{
    expire(call, TTL_UNIX_SECONDS);
}

static void run_pexpireat(struct call *call)
{
    expire(call, TTL_UNIX_MILLISECONDS);
}

static void run_persist(struct call *call)
{
    struct key key = call_key(call, 1, KEY_WRITE);
    bool applies = key.entry != NULL && key.entry->expires;
    if (applies && call_reserve(call, key.store, expiry_room(&key)))
        key_set_expiry(&key, NO_EXPIRY);
    reply_integer(&call->reply, applies);
}

static void reply_expiry(struct call *call, enum ttl_form form)
{
    struct key key = call_key(call, 1, KEY_PEEK);
    if (key.entry == NULL || !key.entry->expires) {
        reply_integer(&call->reply, key.entry == NULL ? -2 : -1);
        return;
    }
    int64_t left = entry_expiry(key.entry) - ttl_origin_ms(call, form);
    int64_t unit = ttl_unit_ms(form);
    reply_integer(&call->reply, left < 0 ? 0 : left / unit + (left % unit * 2 >= unit));
}

static void run_ttl(struct call *call)
{
    reply_expiry(call, TTL_SECONDS);
}

static void run_pttl(struct call *call)
{
    reply_expiry(call, TTL_MILLISECONDS);
}

static void run_expiretime(struct call *call)
{
    reply_expiry(call, TTL_UNIX_SECONDS);
}

static void run_pexpiretime(struct call *call)
{
    reply_expiry(call, TTL_UNIX_MILLISECONDS);
}

#define CHANGES (COMMAND_WRITE | COMMAND_FAST)

static const struct command rows[] = {
    {"expire", run_expire, -3, CHANGES, ONE_KEY, .syntax = "key seconds [NX|XX|GT|LT]",
     .summary = "Makes a key expire after some seconds."},
    {"pexpire", run_pexpire, -3, CHANGES, ONE_KEY, .syntax = "key ms [NX|XX|GT|LT]",
     .summary = "Makes a key expire after some milliseconds."},
    {"expireat", run_expireat, -3, CHANGES, ONE_KEY, .syntax = "key unix-seconds [NX|XX|GT|LT]",
     .summary = "Makes a key expire at a Unix time in seconds."},
    {"pexpireat", run_pexpireat, -3, CHANGES, ONE_KEY, .syntax = "key unix-ms [NX|XX|GT|LT]",
     .summary = "Makes a key expire at a Unix time in milliseconds."},
    {"persist", run_persist, 2, CHANGES, ONE_KEY, .syntax = "key",
     .summary = "Takes a key's expiry away."},
    {"ttl", run_ttl, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "Returns the seconds left: -1 if the key has no expiry, -2 if it is missing."},
    {"pttl", run_pttl, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "As TTL, in milliseconds."},
    {"expiretime", run_expiretime, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "As TTL, as a Unix time in seconds."},
    {"pexpiretime", run_pexpiretime, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "As TTL, as a Unix time in milliseconds."},
};

const struct command_family expiry_commands = COMMAND_FAMILY("Keys", "generic", rows);
