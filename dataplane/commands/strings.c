// Commands that read or replace whole strings.
#include "commands/families.h"
#include "commands/long_reply.h"
#include "commands/ttl.h"
#include "store/string_value.h"

ALWAYS_INLINE void reply_stored(struct reply *reply, const struct key *key)
{
    const struct entry *entry = key->entry;
    if (LIKELY(!entry->rooted))
        reply_bulk(reply, (struct bytes){entry_value(entry), entry_value_length(entry)});
    else
        reply_blob(reply, &key->store->arena, *entry->root);
}

// False if it replied WRONGTYPE.
ALWAYS_INLINE bool reply_string(struct call *call, const struct key *key)
{
    if (!call_expect_type(call, key, TYPE_STRING))
        return false;
    if (key->entry != NULL)
        reply_stored(&call->reply, key);
    else
        reply_null(&call->reply);
    return true;
}

static NEVER_INLINE void get_long(struct call *call, struct keyspace *keyspace, struct entry *entry)
{
    struct key key = {
        .hash = call->route->hash, .store = keyspace->store, .keyspace = keyspace, .entry = entry};
    struct value value = string_get(&key);
    reply_substring(call, &key, value, (struct index_range){0, value.bytes.length});
}

static void run_get(struct call *call)
{
    struct key key = call_key(call, 1, KEY_READ);
    if (!call_expect_type(call, &key, TYPE_STRING))
        return;
    if (UNLIKELY(key.entry != NULL && key.entry->rooted))
        get_long(call, key.keyspace, key.entry);
    else
        reply_string(call, &key);
}

// Replies with `done`, if it can have the memory.
ALWAYS_INLINE void set(struct call *call, struct key *key, struct bytes value, int64_t expiry,
                       struct bytes done)
{
    if (LIKELY(call_reserve(call, key->store, string_room(key, value.length)))) {
        string_set(key, value, expiry);
        reply_raw(&call->reply, done);
    }
}

enum option {
    OPTION_EX = 1 << TTL_SECONDS,
    OPTION_PX = 1 << TTL_MILLISECONDS,
    OPTION_EXAT = 1 << TTL_UNIX_SECONDS,
    OPTION_PXAT = 1 << TTL_UNIX_MILLISECONDS,
    OPTION_KEEPTTL = 1 << 4,
    OPTION_PERSIST = 1 << 5,
    OPTION_NX = 1 << 6,
    OPTION_XX = 1 << 7,
    OPTION_GET = 1 << 8,
};

#define TIME_OPTIONS (OPTION_EX | OPTION_PX | OPTION_EXAT | OPTION_PXAT)
#define EXPIRY_OPTIONS (TIME_OPTIONS | OPTION_KEEPTTL | OPTION_PERSIST)
#define CONDITION_OPTIONS (OPTION_NX | OPTION_XX)

struct options {
    unsigned given;
    size_t time_at;
};

static unsigned option_named(struct bytes name)
{
    return bytes_are_word(name, "ex")        ? OPTION_EX
           : bytes_are_word(name, "px")      ? OPTION_PX
           : bytes_are_word(name, "nx")      ? OPTION_NX
           : bytes_are_word(name, "xx")      ? OPTION_XX
           : bytes_are_word(name, "get")     ? OPTION_GET
           : bytes_are_word(name, "exat")    ? OPTION_EXAT
           : bytes_are_word(name, "pxat")    ? OPTION_PXAT
           : bytes_are_word(name, "keepttl") ? OPTION_KEEPTTL
           : bytes_are_word(name, "persist") ? OPTION_PERSIST
                                             : 0;
}

static bool has_several(unsigned options)
{
    return (options & (options - 1)) != 0;
}

static bool parse_options(struct call *call, size_t at, unsigned allowed, struct options *options)
{
    *options = (struct options){0};
    for (; at < call->argc; at++) {
        unsigned option = option_named(call->argv[at]) & allowed;
        options->given |= option;
        if (option & TIME_OPTIONS)
            options->time_at = ++at;
        if (option == 0 || at == call->argc || has_several(options->given & EXPIRY_OPTIONS) ||
            has_several(options->given & CONDITION_OPTIONS))
            return call_fail(call, ERROR_SYNTAX);
    }
    return true;
}

static bool parse_expiry(struct call *call, struct options options, int64_t *expiry)
{
    *expiry = NO_EXPIRY;
    return options.time_at == 0 ||
           call_ttl(call, options.time_at, __builtin_ctz(options.given & TIME_OPTIONS), expiry);
}

static void set_as_told(struct call *call, unsigned options, int64_t expiry)
{
    bool returns_old = options & OPTION_GET;
    struct key key = call_key(call, 1, returns_old ? KEY_READ : KEY_WRITE);
    if (returns_old && (!reply_string(call, &key) || !call_reply_fits(call)))
        return;
    if (options & OPTION_KEEPTTL && key.entry != NULL)
        expiry = entry_expiry(key.entry);
    if (!(options & (key.entry != NULL ? OPTION_NX : OPTION_XX)))
        set(call, &key, call->argv[2], expiry, returns_old ? BYTES("") : BYTES("+OK\r\n"));
    else if (!returns_old)
        reply_null(&call->reply);
}

static void run_set(struct call *call)
{
    struct options options;
    int64_t expiry;
    if (LIKELY(call->argc == 3)) {
        struct key key = call_key(call, 1, KEY_WRITE);
        set(call, &key, call->argv[2], NO_EXPIRY, BYTES("+OK\r\n"));
    } else if (parse_options(call, 3, ~OPTION_PERSIST, &options) &&
               parse_expiry(call, options, &expiry)) {
        set_as_told(call, options.given, expiry);
    }
}

static void run_getset(struct call *call)
{
    set_as_told(call, OPTION_GET, NO_EXPIRY);
}

static void run_setnx(struct call *call)
{
    struct key key = call_key(call, 1, KEY_WRITE);
    if (key.entry == NULL)
        set(call, &key, call->argv[2], NO_EXPIRY, BYTES(":1\r\n"));
    else
        reply_integer(&call->reply, 0);
}

static void set_with_ttl(struct call *call, enum ttl_form form)
{
    int64_t expiry;
    if (!call_ttl(call, 2, form, &expiry))
        return;
    struct key key = call_key(call, 1, KEY_WRITE);
    set(call, &key, call->argv[3], expiry, BYTES("+OK\r\n"));
}

static void run_setex(struct call *call)
{
    set_with_ttl(call, TTL_SECONDS);
}

static void run_psetex(struct call *call)
{
    set_with_ttl(call, TTL_MILLISECONDS);
}

static void run_getdel(struct call *call)
{
    struct key key = call_key(call, 1, KEY_READ);
    if (reply_string(call, &key) && call_reply_fits(call) && key.entry != NULL)
        key_remove(&key);
}

static void run_getex(struct call *call)
{
    struct options options;
    int64_t expiry;
    if (!parse_options(call, 2, TIME_OPTIONS | OPTION_PERSIST, &options))
        return;
    struct key key = call_key(call, 1, KEY_READ);
    if (key.entry == NULL || key.entry->type != TYPE_STRING) {
        reply_string(call, &key);
        return;
    }
    if (!parse_expiry(call, options, &expiry))
        return;
    reply_string(call, &key);
    if (!call_reply_fits(call) || options.given == 0 ||
        (expiry == NO_EXPIRY && !key.entry->expires))
        return;
    if (expiry != NO_EXPIRY && expiry <= call->now_ms)
        key_remove(&key);
    else if (call_reserve(call, key.store, expiry_room(&key)))
        key_set_expiry(&key, expiry);
}

static void run_mget(struct call *call)
{
    struct key_walk walk;
    key_walk_start(&walk, call, 1, 1, call->argc - 1, 0);
    reply_array(&call->reply, call->argc - 1);
    for (struct key *key; (key = key_walk_next(&walk, KEY_READ)) != NULL;) {
        if (key->entry != NULL && key->entry->type == TYPE_STRING)
            reply_stored(&call->reply, key);
        else
            reply_null(&call->reply);
    }
}

static bool reserve_pairs(struct call *call)
{
    const struct server *server = call->server;
    struct {
        size_t count;
        size_t entry_bytes;
        size_t blob_room;
    } totals[SETTINGS_MAX_CORES];
    memset(totals, 0, server->core_count * sizeof(totals[0]));
    for (const struct bytes *pair = call->argv + 1; pair < call->argv + call->argc; pair += 2) {
        unsigned core = server_core_of(server, pair[0]);
        totals[core].count++;
        totals[core].entry_bytes += pair[0].length;
        if (entry_can_hold(pair[0].length, pair[1].length))
            totals[core].entry_bytes += pair[1].length;
        else
            totals[core].blob_room += blob_room(pair[1].length);
    }
    for (unsigned core = 0; core < server->core_count; core++) {
        struct store *store = server->stores[core];
        if (totals[core].count > 0)
            call_reserve(call, store,
                         keyspace_room(call_keyspace(call, core), totals[core].count,
                                       totals[core].entry_bytes, 0) +
                             totals[core].blob_room);
    }
    return call->short_stores == 0;
}

static void set_pairs(struct call *call, struct bytes done)
{
    if (!reserve_pairs(call))
        return;
    struct key_walk walk;
    key_walk_start(&walk, call, 1, 2, call->argc / 2, 0);
    for (struct key *key; (key = key_walk_next(&walk, KEY_WRITE)) != NULL;)
        string_set(key, call->argv[walk.position + 1], NO_EXPIRY);
    reply_raw(&call->reply, done);
}

static void run_mset(struct call *call)
{
    if (call->argc % 2 == 0)
        call_fail_arity(call);
    else
        set_pairs(call, BYTES("+OK\r\n"));
}

static void run_msetnx(struct call *call)
{
    if (call->argc % 2 == 0) {
        call_fail_arity(call);
        return;
    }
    struct key_walk walk;
    key_walk_start(&walk, call, 1, 2, call->argc / 2, 0);
    for (struct key *key; (key = key_walk_next(&walk, KEY_WRITE)) != NULL;) {
        if (key->entry != NULL) {
            reply_integer(&call->reply, 0);
            return;
        }
    }
    set_pairs(call, BYTES(":1\r\n"));
}

#define SETS (COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST)
#define TIME_SYNTAX "EX seconds|PX ms|EXAT unix-seconds|PXAT unix-ms"

static const struct command rows[] = {
    {"get", run_get, 2, COMMAND_FAST, ONE_KEY, .syntax = "key", .summary = "Returns a string."},
    {"set", run_set, -3, SETS | COMMAND_GET_OPTION, ONE_KEY,
     .syntax = "key value [NX|XX] [GET] [" TIME_SYNTAX "|KEEPTTL]",
     .summary = "Stores a string in place of any value."},
    {"setnx", run_setnx, 3, SETS, ONE_KEY, .syntax = "key value",
     .summary = "Stores a string if the key is missing."},
    {"setex", run_setex, 4, SETS, ONE_KEY, .syntax = "key seconds value",
     .summary = "Stores a string for some seconds."},
    {"psetex", run_psetex, 4, SETS, ONE_KEY, .syntax = "key ms value",
     .summary = "Stores a string for some milliseconds."},
    {"getset", run_getset, 3, SETS | COMMAND_RETURNS_DATA, ONE_KEY, .syntax = "key value",
     .summary = "Stores a string and returns the old one."},
    {"getdel", run_getdel, 2, COMMAND_WRITE | COMMAND_FAST | COMMAND_RETURNS_DATA, ONE_KEY,
     .syntax = "key", .summary = "Removes a string and returns it."},
    {"getex", run_getex, -2, COMMAND_WRITE | COMMAND_FAST | COMMAND_RETURNS_DATA, ONE_KEY,
     .syntax = "key [" TIME_SYNTAX "|PERSIST]",
     .summary = "Returns a string and changes its expiry."},
    {"mget", run_mget, -2, COMMAND_FAST, ALL_KEYS, .syntax = "key [key ...]",
     .summary = "Returns several strings, with nil for a key that holds none."},
    {"mset", run_mset, -3, SETS | COMMAND_BY_KEY, .keys = {1, -1, 2, 0},
     .syntax = "key value [key value ...]", .summary = "Stores several strings as one step."},
    {"msetnx", run_msetnx, -3, SETS, .keys = {1, -1, 2, 0}, .syntax = "key value [key value ...]",
     .summary = "Stores several strings if all of the keys are missing."},
};

const struct command_family string_commands = COMMAND_FAMILY("Strings", "string", rows);
