#include <sys/param.h>

#include "commands/families.h"
#include "commands/list_key.h"
#include "commands/long_reply.h"

#define ERROR_TOO_LONG "ERR list is at its limit of 4294967294 elements"

static void reply_run(struct reply *reply, const struct list_reader *reader)
{
    size_t count = reader->count;
    if (reader->block->format == BLOCK_IDS) {
        int64_t ids[BLOCK_MAX_ELEMENTS];
        id_block_read((const struct id_block *)reader->block, reader->first, count, ids);
        for (size_t i = 0; reader->toward == LEFT && i < count / 2; i++) {
            int64_t id = ids[i];
            ids[i] = ids[count - 1 - i];
            ids[count - 1 - i] = id;
        }
        reply_ids(reply, ids, count);
        return;
    }
    struct element elements[BLOCK_MAX_ELEMENTS];
    block_read(reader->list->arena, reader->block, reader->first, count, elements);
    if (reader->block->format == BLOCK_LARGE) {
        reply_value(reply, value_of_blob(reader->list->arena, elements[0].blob));
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const struct element *element = &elements[reader->toward == LEFT ? count - 1 - i : i];
        reply_bulk(reply, (struct bytes){element->data, element->length});
    }
}

static void reply_elements(struct call *call, const struct rope *list, enum side from,
                           size_t skipped, size_t count)
{
    struct list_reader reader = list_read(list, from, skipped, count);
    while (list_next_run(&reader) && !call_reply_is_hopeless(call))
        reply_run(&call->reply, &reader);
}

static bool has_room_for(struct call *call, const struct key *key, size_t count)
{
    if (key->entry == NULL)
        return true;
    struct rope list = list_of_key(key);
    return list_length(&list) + count <= LIST_MAX_LENGTH || call_fail(call, ERROR_TOO_LONG);
}

static void push(struct call *call, enum side side, bool creates)
{
    struct key key = call_key(call, 1, KEY_WRITE);
    if (!call_expect_type(call, &key, TYPE_LIST))
        return;
    if (key.entry == NULL && !creates) {
        reply_integer(&call->reply, 0);
        return;
    }
    size_t count = call->argc - 2;
    if (!has_room_for(call, &key, count) ||
        !call_reserve(call, key.store, list_key_room(&key, count, call->request_length)))
        return;
    if (key.entry == NULL)
        key_put_rooted(&key, TYPE_LIST, NO_EXPIRY);
    struct rope list = list_of_key(&key);
    list_push_arguments(call, &list, side, 2, count);
    key_changed(&key);
    reply_integer(&call->reply, list_length(&list));
}

static void run_lpush(struct call *call)
{
    push(call, LEFT, true);
}

static void run_rpush(struct call *call)
{
    push(call, RIGHT, true);
}

static void run_lpushx(struct call *call)
{
    push(call, LEFT, false);
}

static void run_rpushx(struct call *call)
{
    push(call, RIGHT, false);
}

static void pop_elements(struct call *call, struct key *key, enum side side, size_t count,
                         bool as_array)
{
    struct rope list = list_of_key(key);
    count = MIN(count, list_length(&list));
    if (as_array)
        reply_array(&call->reply, count);
    reply_elements(call, &list, side, 0, count);
    if (!call_reply_fits(call) || count == 0)
        return;
    list_trim(&list, side, count);
    list_key_changed(key);
}

static void pop(struct call *call, enum side side)
{
    int64_t count = 1;
    bool has_count = call->argc == 3;
    if (call->argc > 3) {
        call_fail_arity(call);
        return;
    }
    if (has_count && !call_integer_within(call, 2, 0, INT64_MAX, ERROR_NOT_POSITIVE, &count))
        return;
    struct key key = call_key(call, 1, KEY_WRITE);
    if (key.entry == NULL)
        (has_count ? reply_null_array : reply_null)(&call->reply);
    else if (call_expect_type(call, &key, TYPE_LIST))
        pop_elements(call, &key, side, count, has_count);
}

static void run_lpop(struct call *call)
{
    pop(call, LEFT);
}

static void run_rpop(struct call *call)
{
    pop(call, RIGHT);
}

static void run_lmpop(struct call *call)
{
    struct pop_request request;
    if (!call_pop_request(call, "left", "right", &request))
        return;
    for (size_t i = 2; i < 2 + request.key_count; i++) {
        struct key key = call_key(call, i, KEY_WRITE);
        if (key.entry == NULL)
            continue;
        if (call_expect_type(call, &key, TYPE_LIST)) {
            reply_array(&call->reply, 2);
            reply_bulk(&call->reply, key.name);
            pop_elements(call, &key, request.side, request.count, true);
        }
        return;
    }
    reply_null_array(&call->reply);
}

static void move(struct call *call, enum side from, enum side to)
{
    struct key source = call_key(call, 1, KEY_WRITE);
    if (source.entry == NULL) {
        reply_null(&call->reply);
        return;
    }
    struct key target = call_key(call, 2, KEY_WRITE);
    if (!call_expect_type(call, &source, TYPE_LIST) ||
        !call_expect_type(call, &target, TYPE_LIST) || !has_room_for(call, &target, 1))
        return;

    struct rope list = list_of_key(&source);
    const struct block *end = (const struct block *)rope_end(&list, from);
    struct element element;
    char text[BLOCK_MAX_ELEMENT_LENGTH];
    block_read(list.arena, end, from == LEFT ? 0 : end->count - 1, 1, &element);
    struct value value = element_value(list.arena, &element, text);
    if (!call_reserve(call, target.store, list_key_room(&target, 1, value.bytes.length)))
        return;
    reply_value(&call->reply, value);
    if (!call_reply_fits(call))
        return;

    // The trim frees the element's own bytes.
    if (element.blob != 0)
        element.blob = arena_ref_of(&target.store->arena,
                                    node_tree_copy(&target.store->arena, list.arena, element.blob));
    else if (element.data != NULL)
        element = element_of_bytes(
            (struct bytes){memcpy(text, element.data, element.length), element.length});
    list_trim(&list, from, 1);
    if (target.entry == NULL)
        key_put_rooted(&target, TYPE_LIST, NO_EXPIRY);
    list = list_of_key(&target);
    list_push(&list, to, &element);
    key_changed(&target);
    list_key_changed(&source);
}

static void run_lmove(struct call *call)
{
    enum side from;
    enum side to;
    if (call_side(call, 3, &from) && call_side(call, 4, &to))
        move(call, from, to);
}

static void run_rpoplpush(struct call *call)
{
    move(call, RIGHT, LEFT);
}

// Finds the list in the first argument. If there is none, replies with `missing` or WRONGTYPE.
ALWAYS_INLINE bool find_list(struct call *call, enum key_use use, struct bytes missing,
                             struct key *key, struct rope *list)
{
    *key = call_key(call, 1, use);
    if (key->entry == NULL) {
        reply_raw(&call->reply, missing);
        return false;
    }
    *list = list_of_key(key);
    return call_expect_type(call, key, TYPE_LIST);
}

static void run_llen(struct call *call)
{
    struct key key;
    struct rope list;
    if (find_list(call, KEY_READ, BYTES(":0\r\n"), &key, &list))
        reply_integer(&call->reply, list_length(&list));
}

struct list_part {
    const struct rope *list;
    size_t first;
};

static size_t write_elements(struct reply *reply, const void *source, struct index_range range,
                             size_t stop)
{
    const struct list_part *part = source;
    struct list_reader reader = list_read(part->list, LEFT, part->first + range.first, range.count);
    while (list_next_run(&reader)) {
        reply_run(reply, &reader);
        if (reply_has_reached(reply, stop))
            break;
    }
    return range.count - reader.left;
}

static void run_lrange(struct call *call)
{
    int64_t start;
    int64_t stop;
    struct key key;
    struct rope list;
    if (!call_integer(call, 2, &start) || !call_integer(call, 3, &stop) ||
        !find_list(call, KEY_READ, BYTES("*0\r\n"), &key, &list))
        return;
    struct index_range range = index_range_within(start, stop, list_length(&list));
    reply_array(&call->reply, range.count);
    reply_items(call, &key, write_elements, &(struct list_part){&list, range.first}, range.count);
}

static void run_ltrim(struct call *call)
{
    int64_t start;
    int64_t stop;
    struct key key;
    struct rope list;
    if (!call_integer(call, 2, &start) || !call_integer(call, 3, &stop) ||
        !find_list(call, KEY_WRITE, BYTES("+OK\r\n"), &key, &list))
        return;
    size_t length = list_length(&list);
    struct index_range kept = index_range_within(start, stop, length);
    if (kept.first > 0)
        list_trim(&list, LEFT, kept.first);
    if (kept.first + kept.count < length)
        list_trim(&list, RIGHT, length - kept.first - kept.count);
    list_key_changed(&key);
    reply_ok(&call->reply);
}

static bool position_within(int64_t index, const struct rope *list, uint32_t *position)
{
    int64_t length = list_length(list);
    *position = index < 0 ? index + length : index;
    return index >= -length && index < length;
}

static void run_lindex(struct call *call)
{
    int64_t index;
    uint32_t position;
    struct key key;
    struct rope list;
    if (!find_list(call, KEY_READ, reply_null_text(&call->reply), &key, &list) ||
        !call_integer(call, 2, &index))
        return;
    if (position_within(index, &list, &position))
        reply_elements(call, &list, LEFT, position, 1);
    else
        reply_null(&call->reply);
}

static void run_lset(struct call *call)
{
    int64_t index;
    uint32_t position;
    struct key key;
    struct rope list;
    if (!find_list(call, KEY_WRITE, BYTES("-" ERROR_NO_KEY "\r\n"), &key, &list) ||
        !call_integer(call, 2, &index))
        return;
    if (!position_within(index, &list, &position)) {
        call_fail(call, "ERR index out of range");
    } else if (call_reserve(call, key.store, list_edit_room(1, call->argv[3].length))) {
        struct element element = element_of_bytes(call->argv[3]);
        list_set(&list, position, &element);
        key_changed(&key);
        reply_ok(&call->reply);
    }
}

static void run_linsert(struct call *call)
{
    struct key key;
    struct rope list;
    enum side side = bytes_are_word(call->argv[2], "before") ? LEFT : RIGHT;
    if (side == RIGHT && !bytes_are_word(call->argv[2], "after")) {
        call_fail(call, ERROR_SYNTAX);
        return;
    }
    if (!find_list(call, KEY_WRITE, BYTES(":0\r\n"), &key, &list))
        return;
    struct element pivot = element_of_bytes(call->argv[3]);
    struct list_matches matches = list_find(&list, LEFT, &pivot, 1);
    if (matches.count == 0) {
        reply_integer(&call->reply, -1);
    } else if (has_room_for(call, &key, 1) &&
               call_reserve(call, key.store, list_edit_room(1, call->argv[4].length))) {
        struct element element = element_of_bytes(call->argv[4]);
        list_insert(&list, matches.skipped, side, &element);
        key_changed(&key);
        reply_integer(&call->reply, list_length(&list));
    }
}

static void run_lrem(struct call *call)
{
    int64_t count;
    struct key key;
    struct rope list;
    if (!call_integer(call, 2, &count) || !find_list(call, KEY_WRITE, BYTES(":0\r\n"), &key, &list))
        return;
    enum side from = count < 0 ? RIGHT : LEFT;
    uint64_t limit = count == 0 ? UINT32_MAX : count < 0 ? -(uint64_t)count : (uint64_t)count;
    struct element sought = element_of_bytes(call->argv[3]);
    struct list_matches matches = list_find(&list, from, &sought, MIN(limit, UINT32_MAX));
    if (matches.count > 0) {
        if (!call_reserve(call, key.store, list_edit_room(matches.blocks, 0)))
            return;
        list_remove(&list, from, &sought, matches);
        list_key_changed(&key);
    }
    reply_integer(&call->reply, matches.count);
}

struct position_query {
    int64_t rank;
    int64_t count; // -1 without COUNT
    int64_t max_length;
};

static bool parse_position_option(struct call *call, size_t at, struct position_query *query)
{
    if (at + 1 == call->argc)
        return call_fail(call, ERROR_SYNTAX);
    if (bytes_are_word(call->argv[at], "count"))
        return call_integer_within(call, at + 1, 0, INT64_MAX, "ERR COUNT can't be negative",
                                   &query->count);
    if (bytes_are_word(call->argv[at], "maxlen"))
        return call_integer_within(call, at + 1, 0, INT64_MAX, "ERR MAXLEN can't be negative",
                                   &query->max_length);
    if (!bytes_are_word(call->argv[at], "rank"))
        return call_fail(call, ERROR_SYNTAX);
    if (!call_integer_within(call, at + 1, -INT64_MAX, INT64_MAX, NULL, &query->rank))
        return false;
    return query->rank != 0 ||
           call_fail(call, "ERR RANK can't be zero: use 1 to start from the first match, 2 from "
                           "the second ... or use negative to start from the end of the list");
}

// Counts the matches that the query asks for, and writes their positions if `reply` is set.
static size_t find_positions(const struct rope *list, const struct element *sought,
                             const struct position_query *query, struct reply *reply)
{
    uint64_t to_skip = (query->rank < 0 ? -query->rank : query->rank) - 1;
    uint64_t wanted = query->count == 0 ? UINT64_MAX : (uint64_t)MAX(query->count, 1);
    struct list_reader reader =
        list_read(list, query->rank < 0 ? RIGHT : LEFT, 0,
                  query->max_length ? MIN(query->max_length, UINT32_MAX) : UINT32_MAX);
    size_t count = 0;
    while (count < wanted && list_next_run(&reader)) {
        uint8_t offsets[BLOCK_MAX_ELEMENTS];
        size_t found = list_match_run(&reader, sought, offsets);
        for (size_t i = MIN(to_skip, found); i < found && count < wanted; i++, count++) {
            if (reply != NULL)
                reply_integer(reply, reader.position + offsets[i]);
        }
        to_skip -= MIN(to_skip, found);
    }
    return count;
}

static void run_lpos(struct call *call)
{
    struct position_query query = {.rank = 1, .count = -1};
    for (size_t at = 3; at < call->argc; at += 2) {
        if (!parse_position_option(call, at, &query))
            return;
    }
    struct key key;
    struct rope list;
    struct bytes missing = query.count < 0 ? reply_null_text(&call->reply) : BYTES("*0\r\n");
    if (!find_list(call, KEY_READ, missing, &key, &list))
        return;
    struct element sought = element_of_bytes(call->argv[2]);
    if (query.count >= 0) {
        // The second pass stops at the last match.
        query.count = (int64_t)find_positions(&list, &sought, &query, NULL);
        if (query.count > 0)
            reply_array(&call->reply, query.count);
    }
    if (query.count == 0 || find_positions(&list, &sought, &query, &call->reply) == 0)
        reply_raw(&call->reply, missing);
}

#define PUSHES (COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST)
#define POPS (COMMAND_WRITE | COMMAND_RETURNS_DATA)

static const struct command rows[] = {
    {"lpush", run_lpush, -3, PUSHES, ONE_KEY, REACH_LEFT, .syntax = "key element [element ...]",
     .summary = "Pushes on the left, creating the list if needed."},
    {"rpush", run_rpush, -3, PUSHES, ONE_KEY, REACH_RIGHT, .syntax = "key element [element ...]",
     .summary = "Pushes on the right, creating the list if needed."},
    {"lpushx", run_lpushx, -3, PUSHES, ONE_KEY, REACH_LEFT, .syntax = "key element [element ...]",
     .summary = "Pushes on the left, only if the list exists."},
    {"rpushx", run_rpushx, -3, PUSHES, ONE_KEY, REACH_RIGHT, .syntax = "key element [element ...]",
     .summary = "Pushes on the right, only if the list exists."},
    {"lpop", run_lpop, -2, POPS | COMMAND_FAST, ONE_KEY, REACH_LEFT, .syntax = "key [count]",
     .summary = "Removes and returns elements from the left."},
    {"rpop", run_rpop, -2, POPS | COMMAND_FAST, ONE_KEY, REACH_RIGHT, .syntax = "key [count]",
     .summary = "Removes and returns elements from the right."},
    {"lmpop", run_lmpop, -4, POPS, .keys = {.count_at = 1},
     .syntax = "numkeys key [key ...] LEFT|RIGHT [COUNT count]",
     .summary = "Pops from the first of these lists that exists."},
    {"lmove", run_lmove, 5, POPS | COMMAND_GROWS, TWO_KEYS, REACH_LEFT | REACH_RIGHT,
     .syntax = "source destination LEFT|RIGHT LEFT|RIGHT",
     .summary = "Pops from one list and pushes on another, as one step."},
    {"rpoplpush", run_rpoplpush, 3, POPS | COMMAND_GROWS, TWO_KEYS, REACH_RIGHT,
     .syntax = "source destination", .summary = "LMOVE from the right to the left."},
    {"llen", run_llen, 2, COMMAND_FAST, ONE_KEY, .syntax = "key",
     .summary = "Returns the length of a list."},
    {"lrange", run_lrange, 4, 0, ONE_KEY, REACH_BY_INDEX | REACH_PAGE, .syntax = "key start stop",
     .summary = "Returns the elements between two indexes, both included."},
    {"ltrim", run_ltrim, 4, COMMAND_WRITE | COMMAND_FAST, ONE_KEY, REACH_TRIM,
     .syntax = "key start stop", .summary = "Keeps only the elements between two indexes."},
    {"lindex", run_lindex, 3, COMMAND_FAST, ONE_KEY, REACH_BY_INDEX, .syntax = "key index",
     .summary = "Returns the element at an index."},
    {"lset", run_lset, 4, COMMAND_WRITE | COMMAND_GROWS, ONE_KEY, REACH_BY_INDEX | REACH_PAGE,
     .syntax = "key index element", .summary = "Replaces the element at an index."},
    {"linsert", run_linsert, 5, COMMAND_WRITE | COMMAND_GROWS, ONE_KEY, REACH_LEFT | REACH_PAGE,
     .syntax = "key BEFORE|AFTER pivot element",
     .summary = "Inserts beside the first element that equals the pivot."},
    {"lrem", run_lrem, 4, COMMAND_WRITE, ONE_KEY, REACH_BY_INDEX | REACH_PAGE,
     .syntax = "key count element",
     .summary = "Removes equal elements: from the right if count is negative, and all if 0."},
    {"lpos", run_lpos, -3, 0, ONE_KEY, REACH_LEFT | REACH_PAGE,
     .syntax = "key element [RANK rank] [COUNT count] [MAXLEN length]",
     .summary = "Returns the indexes of equal elements."},
};

const struct command_family list_commands = COMMAND_FAMILY("Lists", "list", rows);
