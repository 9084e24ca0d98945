#include "commands/execute.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "commands/access.h"
#include "commands/queueing.h"

// As much of a user's text as Redis quotes in an error.
#define QUOTED_LIMIT 128
// A COMMAND_FAST command with a request this short, and a short reply, takes less than this time.
#define SHORT_REQUEST 4096
#define QUICK_COMMAND_US 100

ALWAYS_INLINE void route_to_key(const struct server *server, struct bytes key, struct route *route)
{
    unsigned core = server_core_of(server, key);
    route->core = core;
    route->stores = (store_set)1 << core;
    route->hash = index_hash(server->seed, key);
}

static NEVER_INLINE void route_any(const struct server *server, const struct bytes *argv,
                                   size_t argc, struct route *route)
{
    const struct command *command = command_resolve(&server->commands, argv, argc);
    *route = (struct route){.command = command};
    if (UNLIKELY(command == NULL || !command_takes(command, argc)))
        return;
    struct key_spec keys = command->keys;
    if (keys.first > 0)
        route_to_key(server, argv[keys.first], route);
    if (UNLIKELY(command->flags & COMMAND_ALL_STORES)) {
        route->stores = server_all_stores(server);
    } else if (UNLIKELY(keys.last != keys.first || keys.count_at > 0)) {
        struct key_layout layout = command_keys(command, argv, argc);
        for (size_t i = 0; i < layout.count && route->stores != server_all_stores(server); i++)
            route->stores |= (store_set)1
                             << server_core_of(server, argv[key_layout_position(&layout, i)]);
        // Prefetching reads this store, so it must be one that the request holds.
        if (keys.first == 0 && route->stores != 0)
            route->core = __builtin_ctzll(route->stores);
    }
}

void route_request(const struct server *server, const struct bytes *argv, size_t argc,
                   struct route *route)
{
    const struct command_slot *slot = command_slot_find(&server->commands, argv[0]);
    if (UNLIKELY(argc - slot->plain_from >= slot->plain_count)) {
        route_any(server, argv, argc, route);
        return;
    }
    route->command = slot->command;
    route->is_plain = true;
    route->guess = (struct guess){0};
    route_to_key(server, argv[1], route);
}

static int quoted_length(struct bytes bytes, size_t limit)
{
    return (int)strnlen(bytes.data, MIN(bytes.length, limit));
}

static void describe_unknown(const struct call *call, char *text, size_t size)
{
    const struct bytes *argv = call->argv;
    const struct command *parent = command_find(&call->server->commands, argv[0]);
    if (parent != NULL) {
        char name[QUOTED_LIMIT] = "";
        for (size_t i = 0; parent->name[i] != '\0'; i++)
            name[i] = (char)toupper(parent->name[i]);
        snprintf(text, size, "unknown subcommand '%.*s'. Try %s HELP.",
                 quoted_length(argv[1], QUOTED_LIMIT), argv[1].data, name);
        return;
    }
    size_t start = snprintf(text, size, "unknown command '%.*s', with args beginning with: ",
                            quoted_length(argv[0], QUOTED_LIMIT), argv[0].data);
    size_t quoted = 0;
    for (size_t i = 1; i < call->argc && quoted < QUOTED_LIMIT; i++)
        quoted += snprintf(text + start + quoted, size - start - quoted, "'%.*s' ",
                           quoted_length(argv[i], QUOTED_LIMIT - quoted), argv[i].data);
}

static bool has_overlong_key(const struct call *call)
{
    struct key_layout layout = command_keys(call->command, call->argv, call->argc);
    for (size_t i = 0; i < layout.count; i++) {
        if (call->argv[key_layout_position(&layout, i)].length > ENTRY_MAX_KEY)
            return true;
    }
    return false;
}

// Words the reason to refuse a request, if there is one.
static bool find_refusal(const struct call *call, const char **code, char *text, size_t size)
{
    const struct command *command = call->command;
    *code = "ERR";
    if (command == NULL) {
        describe_unknown(call, text, size);
    } else if (!command_takes(command, call->argc)) {
        snprintf(text, size, "wrong number of arguments for '%s' command", command->name);
    } else if (!call->session->authenticated && !(command->flags & COMMAND_NO_AUTH)) {
        *code = "NOAUTH";
        snprintf(text, size, "Authentication required.%s",
                 default_is_shut(call->server)
                     ? " This server has tenants, and no password for 'default': log in with AUTH "
                       "tenant password."
                     : "");
    } else if (call_is_forbidden(call, command->flags)) {
        call->server->tenants.all[call->session->tenant].refused++;
        *code = "NOPERM";
        snprintf(text, size, "this user has no permissions to run the '%s' command", command->name);
    } else if (command->flags & COMMAND_WRITE && has_overlong_key(call)) {
        snprintf(text, size, "key is longer than the limit of %d bytes", ENTRY_MAX_KEY);
    } else {
        return false;
    }
    return true;
}

// A page in a browser can make it post to a port, with commands in the body.
static bool looks_like_http(const struct call *call)
{
    return bytes_are_word(call->argv[0], "post") || bytes_are_word(call->argv[0], "host:");
}

typedef void command_function(struct call *call);

ALWAYS_INLINE command_function *function_of(const struct call *call)
{
    const struct journal *journal = call->server->journal;
    return UNLIKELY(journal != NULL) && call->command->flags & COMMAND_WRITE ? journal->run
                                                                             : call->command->run;
}

static void run_after_checks(struct call *call)
{
    struct session *session = call->session;
    const char *code;
    char text[4 * QUOTED_LIMIT];
    if (call->command == NULL && looks_like_http(call)) {
        session->closing = true;
    } else if (!find_refusal(call, &code, text, sizeof(text))) {
        CHECK(call->command != NULL);
        if (session->in_transaction && !(call->command->flags & COMMAND_UNQUEUED))
            transaction_queue(call);
        else
            function_of(call)(call);
    } else if (call->command != NULL && call->command->flags & COMMAND_EXEC) {
        transaction_reset(call->server, session);
        reply_error(&call->reply, "EXECABORT Transaction discarded because of: %s%s%s",
                    session->authenticated ? "" : code, session->authenticated ? "" : " ", text);
    } else {
        transaction_fail(session);
        reply_error(&call->reply, "%s %s", code, text);
    }
}

static void pin_keys(const struct call *call, bool pinned, size_t forecast_bytes)
{
    if (call->route->stores == 0 || call->session->in_transaction)
        return;
    struct key_layout layout = command_keys(call->command, call->argv, call->argc);
    for (size_t i = 0; i < layout.count; i++) {
        struct key key = server_key(call->server, call->session->tenant,
                                    call->argv[key_layout_position(&layout, i)]);
        unsigned core = server_core_of(call->server, key.name);
        size_t bytes = call->short_stores >> core & 1
                           ? call->wanted_bytes[core]
                           : MAX(call->wanted_buffer_bytes, call->wanted_growth);
        if (!pinned)
            key_unpin(&key);
        else
            key_pin(&key, MAX(bytes, forecast_bytes));
    }
}

static bool find_quota_room(struct call *call, bool may_evict)
{
    bool replaces = !(call->command->flags & COMMAND_AMPLIFIES);
    size_t kept = call->wanted_growth;
    FOR_EACH_STORE (owner, replaces ? 0 : call->route->stores)
        kept += call->server->stores[owner]->pinned_bytes;
    FOR_EACH_STORE (owner, call->short_stores) {
        struct keyspace *keyspace = call_keyspace(call, owner);
        if (kept > keyspace->quota.limit ||
            !quota_make_room(keyspace, call->wanted_growth, replaces, may_evict)) {
            call->server->tenants.all[call->session->tenant].refused++;
            return false;
        }
    }
    call->has_quota_room = true;
    return true;
}

// Makes room for what the call was refused, without evicting its own keys.
static bool find_memory(struct call *call, struct forecast forecast)
{
    pin_keys(call, true, forecast.bytes);
    bool may_evict =
        call->server->settings->evict &&
        (forecast.keyspace == NULL || keyspace_could_fit(forecast.keyspace, forecast.bytes));
    bool found =
        call->wanted_growth == 0 || call->short_stores == 0 || find_quota_room(call, may_evict);
    call->wanted_growth = 0;
    FOR_EACH_STORE (owner, call->short_stores)
        found = found && keyspace_make_room(call_keyspace(call, owner), call->wanted_bytes[owner],
                                            may_evict);
    if (call->short_stores == 0)
        found = buffer_supply_fill(call->supply, call->wanted_buffer_bytes, may_evict);
    pin_keys(call, false, 0);
    return found;
}

// True if the command has had its effect and its reply is whole.
ALWAYS_INLINE bool attempt(struct call *call, struct byte_queue *out, void (*run)(struct call *))
{
    call->short_stores = 0;
    call->wanted_buffer_bytes = 0;
    reply_open(&call->reply, out, call->session->protocol);
    reply_room(&call->reply, CALL_SAFE_REPLY);
    call->stopped_for_reply = call->reply.overflowed;
    if (UNLIKELY(call->stopped_for_reply))
        return false;
    run(call);
    return LIKELY(!call->reply.overflowed && !call->stopped_for_reply && call->short_stores == 0);
}

static NEVER_INLINE bool retry(struct call *call, struct byte_queue *out,
                               void (*run)(struct call *))
{
    do {
        // A write that went on after its reply overflowed would now be run twice.
        CHECK(call->stopped_for_reply || call->short_stores != 0 || call->reply.is_error ||
              !(call->command->flags & COMMAND_WRITE));
        call->wanted_buffer_bytes += reply_length(&call->reply) + CALL_SAFE_REPLY;
        reply_rewind(&call->reply);
        struct forecast forecast = call->forecast;
        call->forecast = (struct forecast){0};
        if (call->is_paused || (call->short_stores == 0 && call->supply == NULL))
            return false;
        if (!find_memory(call, forecast)) {
            if (call->short_stores == 0)
                return false;
            call_fail(call, ERROR_NO_MEMORY);
            return true;
        }
    } while (!attempt(call, out, run));
    return true;
}

// Reading the clock would take about as long as a quick command does.
ALWAYS_INLINE bool is_timed_from_start(const struct call *call)
{
    int64_t threshold = call->server->settings->slowlog_log_slower_than;
    return threshold >= 0 && call->command != NULL &&
           (!(call->command->flags & COMMAND_FAST) || call->request_length > SHORT_REQUEST ||
            threshold < QUICK_COMMAND_US);
}

ALWAYS_INLINE bool complete(struct call *call, struct byte_queue *out, void (*run)(struct call *))
{
    uint64_t started_ns = is_timed_from_start(call) ? clock_monotonic_ns() : 0;
    bool is_done = attempt(call, out, run);
    if (started_ns == 0)
        started_ns = call->reply.long_since_ns;
    if (UNLIKELY(!is_done)) {
        if (started_ns == 0)
            started_ns = clock_monotonic_ns();
        is_done = retry(call, out, run);
        call->has_quota_room = false;
        call->wanted_growth = 0;
        if (!is_done)
            return false;
    }
    reply_commit(&call->reply);
    if (started_ns != 0)
        slowlog_consider(call, started_ns);
    counter_add(&call->core->statistics.total_commands_processed, 1);
    if (UNLIKELY(call->reply.is_error))
        counter_add(&call->core->statistics.total_error_replies, 1);
    return true;
}

bool call_run(struct call *call, struct byte_queue *out)
{
    return complete(call, out, function_of(call));
}

bool call_apply(struct call *call, struct byte_queue *out)
{
    command_function *run = call->command->run;
    bool is_done = attempt(call, out, run);
    if (UNLIKELY(!is_done)) {
        is_done = retry(call, out, run);
        call->has_quota_room = false;
        call->wanted_growth = 0;
    }
    return is_done && !call->reply.is_error;
}

bool call_execute(struct call *call, struct byte_queue *out)
{
    const struct session *session = call->session;
    if (LIKELY(call->route->stores != 0 && session_runs_at_once(session) &&
               request_is_harmless(call->command, call->request_length,
                                   session_forbidden_flags(call->server, session))))
        return call_run(call, out);
    return complete(call, out, run_after_checks);
}

void call_fail_buffers(struct call *call, struct byte_queue *out)
{
    transaction_fail(call->session);
    reply_open(&call->reply, out, call->session->protocol);
    reply_error(&call->reply, "OOM no memory for %zu bytes of client buffers",
                call->wanted_buffer_bytes);
    reply_commit(&call->reply);
    counter_add(&call->core->statistics.total_error_replies, 1);
    // Without its error, the client would take the next reply for this one.
    if (call->reply.overflowed) {
        reply_rewind(&call->reply);
        call->session->closing = true;
    }
}
