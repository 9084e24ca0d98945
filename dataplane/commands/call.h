// One run of a command, and the helpers that commands share.
//
// A command has the stores of its keys to itself, and goes in this order:
//   1. Check the arguments, and find the keys.
//   2. call_reserve what it may allocate, and return if that is refused.
//   3. If it writes, and its reply may be longer than CALL_SAFE_REPLY (COMMAND_RETURNS_DATA):
//      write the reply now, and return unless call_reply_fits.
//   4. Make its changes, which cannot fail.
// After a refusal in 2 or 3, or a read whose reply overflowed, the executor takes the reply back,
// finds the memory and runs the command again, or answers OOM. So a failed write changes nothing.
#pragma once

#include "commands/server.h"
#include "resp/id_text.h"
#include "resp/request.h"
#include "store/blob.h"
#include "store/buffer_supply.h"
#include "store/quota.h"
#include "store/reclaim.h"

#define CALL_SAFE_REPLY 128
#define CALL_SCRATCH_SIZE ((size_t)256 << 10)

#define ERROR_SYNTAX "ERR syntax error"
#define ERROR_NOT_INTEGER "ERR value is not an integer or out of range"
#define ERROR_NOT_POSITIVE "ERR value is out of range, must be positive"
#define ERROR_KEY_COUNT "ERR numkeys should be greater than 0"
#define ERROR_NO_KEY "ERR no such key"
#define ERROR_WRONG_TYPE "WRONGTYPE Operation against a key holding the wrong kind of value"
#define ERROR_NO_MEMORY "OOM command not allowed when used memory > 'maxmemory'."

// Where a request has to run.
struct route {
    const struct command *command; // NULL if unknown
    store_set stores;              // none if the request has no keys, or will be refused
    // Of the key at command->keys.first. If there is none, `core` is still among `stores`.
    unsigned core;
    // Its first argument is its only key, and it needs nothing of the session but who that is. Most
    // requests are plain, and each step has a short way for them.
    bool is_plain;
    uint64_t hash;
    struct guess guess;
};

// All that a refused run would come to need, if it asks for a part at a time: see draft_forecast.
struct forecast {
    const struct keyspace *keyspace; // NULL if there is no forecast
    size_t bytes;
};

struct call {
    const struct command *command; // NULL if unknown
    const struct bytes *argv;
    size_t argc;
    size_t request_length;
    const struct route *route;
    struct session *session;
    int64_t now_ms; // Unix time

    struct server *server;
    struct server_core *core; // the one that runs the call
    void *scratch;            // CALL_SCRATCH_SIZE bytes, aligned to a cache line

    // For the executor.
    struct buffer_supply *supply; // set if its store is held and the reply may take more pages
    struct request_space exec_space;
    size_t wanted_buffer_bytes;
    size_t most_missing; // see call_reply_is_hopeless
    size_t slice_bytes;  // of a long reply; 0 in a batch, from which such a read comes back
    store_set short_stores;
    bool has_quota_room;  // it has been made for this call
    size_t wanted_growth; // not 0 if the tenant's quota refused it
    struct forecast forecast;
    bool stopped_for_reply;
    bool is_paused; // the engine clears it
    size_t wanted_bytes[SETTINGS_MAX_CORES];

    struct reply reply;
};

// These return false, so that a check can end with `return call_fail(...)`.
static inline bool call_fail(struct call *call, const char *error)
{
    reply_error(&call->reply, "%s", error);
    return false;
}

bool call_fail_arity(struct call *call);

static inline struct keyspace *call_keyspace_in(const struct call *call, struct store *store)
{
    return &store->keyspaces[call->session->tenant];
}

// The caller's keys in one core's store.
static inline struct keyspace *call_keyspace(const struct call *call, unsigned core)
{
    return call_keyspace_in(call, call->server->stores[core]);
}

// The key that an argument names, with its entry found.
ALWAYS_INLINE struct key call_key(struct call *call, size_t position, enum key_use use)
{
    const struct route *route = call->route;
    struct key key;
    if (LIKELY(position == call->command->keys.first)) {
        key.name = call->argv[position];
        key.hash = route->hash;
        key.store = call->server->stores[route->core];
        key.keyspace = call_keyspace_in(call, key.store);
        key.guess = route->guess;
    } else {
        key = server_key(call->server, call->session->tenant, call->argv[position]);
    }
    key_find(&key, use);
    return key;
}

// True if the key is missing or has that type. Otherwise replies WRONGTYPE.
static inline bool call_expect_type(struct call *call, const struct key *key, enum value_type type)
{
    return LIKELY(key->entry == NULL || key->entry->type == type) ||
           call_fail(call, ERROR_WRONG_TYPE);
}

// Walks many keys, prefetching them a batch at a time. Each is found only when its turn comes, so
// a key may repeat, and be written between its turns.
struct key_walk {
    struct call *call;
    size_t position; // of the argument that named the key last returned
    size_t step;
    size_t left;
    unsigned reach;
    unsigned next;
    unsigned ready;
    struct key keys[PREFETCH_BATCH];
};

void key_walk_start(struct key_walk *walk, struct call *call, size_t first, size_t step,
                    size_t count, unsigned reach);
void key_walk_refill(struct key_walk *walk);

// NULL after the last key.
ALWAYS_INLINE struct key *key_walk_next(struct key_walk *walk, enum key_use use)
{
    if (walk->left == 0)
        return NULL;
    if (walk->next == walk->ready)
        key_walk_refill(walk);
    walk->left--;
    walk->position += walk->step;
    struct key *key = &walk->keys[walk->next++];
    key_find(key, use);
    return key;
}

bool call_note_shortage(struct call *call, const struct store *store, size_t bytes);
// The part of call_reserve that concerns the tenant's quota.
bool call_check_quota(struct call *call, struct keyspace *keyspace, size_t bytes);

// As arena_reserve. Call it once for each store that the command writes, with the total for it.
static inline bool call_reserve(struct call *call, struct store *store, size_t bytes)
{
    size_t margin = call->command->flags & COMMAND_GROWS ? STORE_SHRINK_MARGIN : 0;
    struct keyspace *keyspace = call_keyspace_in(call, store);
    store->arena.account = &keyspace->account;
    if (UNLIKELY(keyspace->quota.limit != 0) && !call_check_quota(call, keyspace, bytes))
        return false;
    if (UNLIKELY(store->arena.free_page_count < arena_pages_for(bytes + margin)))
        return call_note_shortage(call, store, bytes + margin);
    return arena_reserve(&store->arena, bytes);
}

// The same for a command with many keys: `bytes` has a total for each core's store.
bool call_reserve_each(struct call *call, const size_t bytes[SETTINGS_MAX_CORES]);

static inline bool call_reply_fits(struct call *call)
{
    DEBUG_CHECK(command_returns_data(call->command, call->argv, call->argc));
    call->stopped_for_reply = call->reply.overflowed;
    return !call->reply.overflowed;
}

// Ends a run that has changed no key, so that the command goes on in a later round. The session
// must allow it.
static inline bool call_pause(struct call *call)
{
    call->session->paused_stores = call->route->stores;
    call->is_paused = call->stopped_for_reply = true;
    return false;
}

// For a loop whose length the client chooses: true once the rest of the reply is of no use, since
// no memory could hold it or the call will be run again elsewhere.
static inline bool call_reply_is_hopeless(const struct call *call)
{
    return call->reply.missing > call->most_missing;
}

// The total length of the arguments from `first` on.
size_t call_argument_bytes(const struct call *call, size_t first);

// These reply with the error, and return false, unless the argument is an integer in range.
static inline bool call_integer(struct call *call, size_t position, int64_t *value)
{
    return decimal_parse(call->argv[position], value) || call_fail(call, ERROR_NOT_INTEGER);
}

// With a NULL `error`, the messages are those that Redis gives for a range.
bool call_integer_within(struct call *call, size_t position, int64_t least, int64_t most,
                         const char *error, int64_t *value);

// The arguments of LMPOP and ZMPOP: numkeys, the keys, one of two words for a side, and COUNT.
struct pop_request {
    size_t key_count;
    size_t count;
    enum side side;
};

bool call_pop_request(struct call *call, const char *left_word, const char *right_word,
                      struct pop_request *request);

// Turns Redis's inclusive indexes, where negative ones count from the end, into a range.
struct index_range {
    size_t first;
    size_t count;
};

struct index_range index_range_within(int64_t start, int64_t stop, size_t length);

// A stored value in one piece, which may be put in the scratch memory. Empty if it is too long to
// be a number.
struct bytes call_number_text(const struct call *call, struct value value);

void reply_blob(struct reply *reply, struct arena *arena, arena_ref blob);

// A stored value as a bulk string.
ALWAYS_INLINE void reply_value(struct reply *reply, struct value value)
{
    if (LIKELY(value.blob == 0))
        reply_bulk(reply, value.bytes);
    else
        reply_blob(reply, value.arena, value.blob);
}
