#include "commands/call.h"

#include <inttypes.h>
#include <sys/param.h>

#include "resp/real.h"

// A smaller reservation is mostly for the worst case.
#define CLOSE_RESERVATION ((size_t)128 << 10)

bool call_fail_arity(struct call *call)
{
    reply_error(&call->reply, "ERR wrong number of arguments for '%s' command",
                call->command->name);
    return false;
}

void key_walk_start(struct key_walk *walk, struct call *call, size_t first, size_t step,
                    size_t count, unsigned reach)
{
    walk->call = call;
    walk->position = first - step;
    walk->step = step;
    walk->left = count;
    walk->reach = reach;
    walk->next = 0;
    walk->ready = 0;
}

NEVER_INLINE FLATTEN void key_walk_refill(struct key_walk *walk)
{
    const struct server *server = walk->call->server;
    struct probe probes[PREFETCH_BATCH];
    const struct bytes *name = &walk->call->argv[walk->position + walk->step];
    unsigned count = MIN(walk->left, PREFETCH_BATCH / prefetch_cost(walk->reach));
    for (unsigned i = 0; i < count; i++) {
        struct key *key = &walk->keys[i];
        key->name = name[i * walk->step];
        key->store = server->stores[server_core_of(server, key->name)];
        probes[i].keyspace = key->keyspace = call_keyspace_in(walk->call, key->store);
        key->hash = probes[i].hash = index_hash(server->seed, key->name);
        probes[i].reach = walk->reach;
        probes[i].name = NULL;
    }
    prefetch_keys(probes, count);
    for (unsigned i = 0; i < count; i++)
        walk->keys[i].guess = probes[i].guess;
    walk->next = 0;
    walk->ready = count;
}

bool call_note_shortage(struct call *call, const struct store *store, size_t bytes)
{
    unsigned core = 0;
    while (call->server->stores[core] != store)
        core++;
    call->short_stores |= (store_set)1 << core;
    call->wanted_bytes[core] = bytes;
    return false;
}

bool call_check_quota(struct call *call, struct keyspace *keyspace, size_t bytes)
{
    unsigned flags = call->command->flags;
    size_t growth = flags & COMMAND_AMPLIFIES && bytes > CLOSE_RESERVATION
                        ? bytes
                        : MAX(MIN(bytes, call->request_length), 1);
    if (!(flags & COMMAND_GROWS) || call->has_quota_room || quota_allows(keyspace, growth))
        return true;
    call->wanted_growth = MAX(call->wanted_growth, growth);
    return call_note_shortage(call, keyspace->store, bytes + STORE_SHRINK_MARGIN);
}

bool call_reserve_each(struct call *call, const size_t bytes[SETTINGS_MAX_CORES])
{
    for (unsigned core = 0; core < call->server->core_count; core++) {
        if (bytes[core] > 0)
            call_reserve(call, call->server->stores[core], bytes[core]);
    }
    return call->short_stores == 0;
}

size_t call_argument_bytes(const struct call *call, size_t first)
{
    size_t bytes = 0;
    for (size_t i = first; i < call->argc; i++)
        bytes += call->argv[i].length;
    return bytes;
}

bool call_integer_within(struct call *call, size_t position, int64_t least, int64_t most,
                         const char *error, int64_t *value)
{
    if (!decimal_parse(call->argv[position], value))
        return call_fail(call, error ? error : ERROR_NOT_INTEGER);
    if (*value >= least && *value <= most)
        return true;
    if (error != NULL)
        return call_fail(call, error);
    reply_error(&call->reply,
                "ERR value is out of range, value must between %" PRId64 " and %" PRId64, least,
                most);
    return false;
}

bool call_pop_request(struct call *call, const char *left_word, const char *right_word,
                      struct pop_request *request)
{
    int64_t key_count;
    if (!call_integer_within(call, 1, 1, INT64_MAX, ERROR_KEY_COUNT, &key_count))
        return false;
    size_t at = 2 + (size_t)key_count;
    if (at >= call->argc)
        return call_fail(call, ERROR_SYNTAX);
    enum side side = bytes_are_word(call->argv[at], left_word) ? LEFT : RIGHT;
    if (side == RIGHT && !bytes_are_word(call->argv[at], right_word))
        return call_fail(call, ERROR_SYNTAX);

    int64_t count = 1;
    if (at + 2 < call->argc && bytes_are_word(call->argv[at + 1], "count")) {
        at += 2;
        if (!call_integer_within(call, at, 1, INT64_MAX, "ERR count should be greater than 0",
                                 &count))
            return false;
    }
    *request = (struct pop_request){key_count, count, side};
    return at + 1 == call->argc || call_fail(call, ERROR_SYNTAX);
}

struct index_range index_range_within(int64_t start, int64_t stop, size_t length)
{
    int64_t first = MAX(start < 0 ? start + (int64_t)length : start, 0);
    int64_t last = MIN(stop < 0 ? stop + (int64_t)length : stop, (int64_t)length - 1);
    return first > last ? (struct index_range){0} : (struct index_range){first, last - first + 1};
}

struct bytes call_number_text(const struct call *call, struct value value)
{
    if (value.blob == 0)
        return value.bytes;
    if (value.bytes.length >= LONG_DOUBLE_ROOM)
        return BYTES("");
    value_copy(value, 0, value.bytes.length, call->scratch);
    return (struct bytes){call->scratch, value.bytes.length};
}

void reply_blob(struct reply *reply, struct arena *arena, arena_ref blob)
{
    struct value value = value_of_blob(arena, blob);
    reply_bulk_open(reply, value.bytes.length);
    struct value_reader reader = value_read(value, 0, value.bytes.length);
    while (reader.left > 0 && !reply->overflowed)
        reply_raw(reply, value_next(&reader));
    reply->missing += reader.left;
    reply_bulk_close(reply);
}
