// The list commands that Redis lacks.
#include "commands/timelines.h"

#include <sys/param.h>

#include "commands/families.h"
#include "commands/list_key.h"
#include "store/id_selection.h"

#define FANOUT_FIRST_KEY 4

_Static_assert(ID_SELECTION_CAPACITY(LMERGE_MAX_COUNT + 1) * sizeof(int64_t) <= CALL_SCRATCH_SIZE,
               "a selection fits the scratch memory");

// Few pushes allocate anything, so a store that may evict makes room as it goes. One that may not
// needs room for each to copy its block and that block's parent, so as not to stop halfway.
static bool reserve_fanout(struct call *call, size_t push_room)
{
    size_t length = call->argv[3].length;
    size_t each = call->server->settings->evict
                      ? length
                      : BLOCK_MAX_TEXT_SIZE + ROPE_INNER_SIZE + blob_room(length);
    store_set stores = call->route->stores;
    size_t bytes[SETTINGS_MAX_CORES];
    memset(bytes, 0, call->server->core_count * sizeof(*bytes));
    FOR_EACH_STORE (owner, stores)
        bytes[owner] = push_room;
    if (!is_one_store(stores)) {
        for (size_t i = FANOUT_FIRST_KEY; i < call->argc; i++)
            bytes[server_core_of(call->server, call->argv[i])] += each;
    } else {
        bytes[__builtin_ctzll(stores)] += (call->argc - FANOUT_FIRST_KEY) * each;
    }
    return call_reserve_each(call, bytes);
}

// False if the key itself had to go.
static NEVER_INLINE bool make_room_for(const struct call *call, struct key *key, size_t bytes)
{
    keyspace_make_room(key->keyspace, bytes + STORE_SHRINK_MARGIN, call->server->settings->evict);
    key_find(key, KEY_PEEK);
    return key->entry != NULL && arena_reserve(&key->store->arena, bytes);
}

static void run_lfanout(struct call *call)
{
    enum side side;
    int64_t cap;
    size_t push_room = list_push_room(1, call->argv[3].length);
    if (!call_side(call, 1, &side) ||
        !call_integer_within(call, 2, 0, INT64_MAX, ERROR_NOT_POSITIVE, &cap) ||
        !reserve_fanout(call, push_room))
        return;
    struct element element = element_of_bytes(call->argv[3]);
    unsigned reach = (side == LEFT ? REACH_LEFT : REACH_RIGHT) | (cap > 0 ? REACH_TRIM : 0);
    uint32_t max_length = cap > 0 ? MIN(cap, LIST_MAX_LENGTH) : LIST_MAX_LENGTH;

    const struct journal *journal = call->server->journal;
    struct fanout fanout = {&element, side, max_length, 0};
    int64_t pushed = 0;
    struct key_walk walk;
    key_walk_start(&walk, call, FANOUT_FIRST_KEY, 1, call->argc - FANOUT_FIRST_KEY, reach);
    for (struct key *key; (key = key_walk_next(&walk, KEY_WRITE)) != NULL;) {
        if (UNLIKELY(journal != NULL) && key->entry == NULL)
            journal->fanned_out(call, key, &fanout);
        if (key->entry == NULL || key->entry->type != TYPE_LIST ||
            (UNLIKELY(!arena_reserve(&key->store->arena, push_room)) &&
             !make_room_for(call, key, push_room)))
            continue;
        struct rope list = list_of_key(key);
        fanout.old_length = list_length(&list);
        list_push_capped(&list, side, &element, max_length);
        key_changed(key);
        pushed++;
        if (UNLIKELY(journal != NULL))
            journal->fanned_out(call, key, &fanout);
    }
    reply_integer(&call->reply, pushed);
}

static bool parse_merge_bounds(struct call *call, size_t first, struct id_selection *selection)
{
    for (size_t at = first; at < call->argc; at += 2) {
        bool is_before = bytes_are_word(call->argv[at], "before");
        int64_t bound;
        if (at + 1 == call->argc || (!is_before && !bytes_are_word(call->argv[at], "after")))
            return call_fail(call, ERROR_SYNTAX);
        if (!call_integer(call, at + 1, &bound))
            return false;
        if (is_before)
            id_selection_keep_below(selection, bound);
        else
            id_selection_keep_above(selection, bound);
    }
    return true;
}

void reply_merged_ids(struct reply *reply, const int64_t *ids, size_t count)
{
    if (count > LMERGE_MAX_COUNT) {
        reply_error(reply, "ERR result is over the limit of %d IDs; page with BEFORE",
                    LMERGE_MAX_COUNT);
        return;
    }
    reply_array(reply, count);
    reply_ids(reply, ids, count);
}

static void run_lmerge(struct call *call)
{
    int64_t key_count;
    int64_t count;
    if (!call_integer_within(call, 1, 1, INT64_MAX, ERROR_KEY_COUNT, &key_count))
        return;
    if ((uint64_t)key_count > call->argc - 3) {
        call_fail(call, ERROR_SYNTAX);
        return;
    }
    if (!call_integer_within(call, 2 + key_count, 0, INT64_MAX, NULL, &count))
        return;
    // One more than the limit shows whether the limit cut the result.
    struct id_selection selection =
        id_selection_start(call->scratch, MIN(count, LMERGE_MAX_COUNT + 1));
    if (!parse_merge_bounds(call, 3 + key_count, &selection))
        return;

    struct key_walk walk;
    key_walk_start(&walk, call, 2, 1, key_count, REACH_LEFT | REACH_RIGHT);
    for (struct key *key; (key = key_walk_next(&walk, KEY_READ)) != NULL;) {
        if (key->entry == NULL)
            continue;
        struct rope list = list_of_key(key);
        if (!call_expect_type(call, key, TYPE_LIST))
            return;
        if (!id_selection_add_list(&selection, &list)) {
            call_fail(call, "ERR list holds an element that is not an integer");
            return;
        }
    }
    reply_merged_ids(&call->reply, selection.ids, selection.count);
}

static void run_lreset(struct call *call)
{
    int64_t trim;
    int64_t seconds;
    if (!call_integer_within(call, 2, -1, INT64_MAX, NULL, &trim) ||
        !call_integer(call, 3, &seconds))
        return;
    if (seconds < -1 || seconds > (INT64_MAX - call->now_ms) / 1000) {
        call_fail(call, "ERR invalid expire time in 'lreset' command");
        return;
    }
    struct key key = call_key(call, 1, KEY_WRITE);
    size_t count = MIN(call->argc - 4, (uint64_t)trim);
    if (!call_expect_type(call, &key, TYPE_LIST))
        return;
    if (count > 0 && seconds != 0) {
        size_t room = keyspace_room(key.keyspace, 1, key.name.length, 0) +
                      list_push_room(count, call->request_length);
        if (!call_reserve(call, key.store, room))
            return;
        key_put_rooted(&key, TYPE_LIST, seconds < 0 ? NO_EXPIRY : call->now_ms + seconds * 1000);
        struct rope list = list_of_key(&key);
        list_push_arguments(call, &list, RIGHT, 4, count);
    } else if (key.entry != NULL) {
        key_remove(&key);
    }
    reply_ok(&call->reply);
}

#define WRITES (COMMAND_NOT_REDIS | COMMAND_WRITE | COMMAND_GROWS)

static const struct command rows[] = {
    {"lfanout", run_lfanout, -5, WRITES | COMMAND_BY_KEY | COMMAND_DIVISIBLE | COMMAND_AMPLIFIES,
     .keys = {FANOUT_FIRST_KEY, -1, 1, 0}, .syntax = "LEFT|RIGHT maxlen element key [key ...]",
     .summary = "Pushes on each key that holds a list, and trims the other end to maxlen (0 for no "
                "cap). Returns how many it pushed on. Atomic for each key."},
    {"lmerge", run_lmerge, -4, COMMAND_NOT_REDIS, .keys = {.count_at = 1},
     .syntax = "numkeys key [key ...] count [BEFORE id] [AFTER id]",
     .summary = "Returns the largest distinct integers in these lists, descending. The bounds are "
                "exclusive."},
    {"lreset", run_lreset, -4, WRITES, ONE_KEY, .syntax = "key trim ttl-seconds [value ...]",
     .summary = "Replaces a list with the first trim values, and sets its TTL. -1 turns either "
                "off."},
};

const struct command_family timeline_commands = COMMAND_FAMILY("Timelines", "list", rows);
