// A write of several keys becomes steps of one key each wherever it can, so that a reader which
// lacks one key does not lose the others. No step needs a reply to be made, or a random choice.
#include "replica/effect_forms.h"

#include "commands/collection_key.h"
#include "commands/list_key.h"
#include "replica/effect_follow.h"
#include "replica/effect_piece.h"
#include "replica/effect_walk.h"
#include "resp/real.h"
#include "store/string_value.h"

// A reader needs space for all the arguments of a step.
#define POPPED_PER_STEP 4096

// The command has already checked it.
static int64_t integer_at(const struct call *call, size_t position)
{
    int64_t value = 0;
    decimal_parse(call->argv[position], &value);
    return value;
}

void write_look_before(struct write *write)
{
    struct written_key *first = &write->first;
    const struct call *call = write->call;
    bool is_followed = first->existed && follow_wants(write->own, &first->key);
    bool is_list = first->existed && first->key.entry->type == TYPE_LIST;
    if (is_list) {
        struct rope list = list_of_key(&first->key);
        first->old_size = list_length(&list);
    } else if (is_followed) {
        first->old_size = value_size(&first->key);
    }
    if (is_followed && is_list && write->form == FORM_LIST_INSERT)
        write->matches = follow_count_matches(write->own, &first->key, call->argv[3], 1);
    if (is_followed && is_list && write->form == FORM_LIST_REMOVE)
        write->matches =
            follow_count_matches(write->own, &first->key, call->argv[3], integer_at(call, 2));
}

// False if the key is missing, as it may be once room has been made.
static bool reserve_for(struct effect_store *own, struct key *key, size_t bytes)
{
    writer_reserve(&own->writes, bytes);
    return key_refind(key);
}

void write_string(struct effect_store *own, unsigned slot, struct key *key, size_t longest)
{
    if (key->entry->type != TYPE_STRING)
        return;
    size_t length = string_get(key).bytes.length;
    if (length > longest || !reserve_for(own, key, length))
        return;
    writer_step(&own->writes, KIND_STRING, slot, key);
    writer_number(&own->writes, (uint64_t)entry_expiry(key->entry) + 1);
    writer_text(&own->writes, string_get(key));
    if (follow_wants(own, key))
        copy_abandon(own);
}

// True if the key is unfinished, so that the caller has to follow the write.
static bool write_replay(struct write *write, struct written_key *written, const struct bytes *argv,
                         size_t argc)
{
    if (!reserve_for(write->own, &written->key, writer_request_size(write->call)))
        return false;
    struct replay replay = {write->call->now_ms, argv, argc, 1, written->existed};
    writer_command(&write->own->writes, 0, write->slot, &written->key, &replay);
    return follow_wants(write->own, &written->key);
}

static bool write_as_sent(struct write *write)
{
    return write_replay(write, &write->first, write->call->argv, write->call->argc);
}

static void write_push(struct write *write, enum side side)
{
    struct effect_store *own = write->own;
    const struct call *call = write->call;
    struct key *key = &write->first.key;
    if (call->argc > 3) {
        write_as_sent(write);
    } else if (reserve_for(own, key, call->argv[2].length)) {
        unsigned flags =
            (side == RIGHT ? PUSH_RIGHT : 0) | (write->first.existed ? 0 : PUSH_CREATES);
        struct element element = element_of_bytes(call->argv[2]);
        writer_push(&own->writes, 0, write->slot, key, flags, 0);
        writer_element(&own->writes, NULL, &element);
    }
    if (side == LEFT && follow_wants(own, key))
        follow_command(own, key, call, NULL, (int64_t)call->argc - 2);
}

static void write_keep(struct write *write, size_t first)
{
    struct key *key = &write->first.key;
    if (!reserve_for(write->own, key, 0))
        return;
    struct rope list = list_of_key(key);
    struct index_range kept = {first, list_length(&list)};
    writer_range(&write->own->writes, KIND_KEEP, write->slot, key, kept);
    if (follow_wants(write->own, key))
        follow_keep(write->own, key, kept);
}

static void write_trim(struct write *write)
{
    struct index_range kept = index_range_within(integer_at(write->call, 2),
                                                 integer_at(write->call, 3), write->first.old_size);
    if (kept.count < write->first.old_size)
        write_keep(write, kept.first);
}

static void write_pop(struct write *write, enum side side)
{
    write_keep(write, side == LEFT ? write->first.old_size - value_size(&write->first.key) : 0);
}

static void write_cut(struct write *write)
{
    struct effect_store *own = write->own;
    struct key *key = &write->first.key;
    if (own->cut.count == 0 || !reserve_for(own, key, 0))
        return;
    writer_range(&own->writes, KIND_CUT, write->slot, key, own->cut);
    if (follow_wants(own, key))
        follow_cut(own, key, own->cut);
}

static void write_pop_any(struct write *write)
{
    const struct call *call = write->call;
    if (write->first.key.entry->type != TYPE_LIST)
        write_cut(write);
    else
        write_pop(write,
                  bytes_are_word(call->argv[2 + integer_at(call, 1)], "left") ? LEFT : RIGHT);
}

static void write_list_move(struct write *write)
{
    struct effect_store *own = write->own;
    const struct call *call = write->call;
    enum side from = call->argc > 3 && bytes_are_word(call->argv[3], "left") ? LEFT : RIGHT;
    enum side to = call->argc > 3 && bytes_are_word(call->argv[4], "right") ? RIGHT : LEFT;
    struct key *target = &write->second.key;
    if (from == to && bytes_equal(write->first.key.name, target->name))
        return;
    if (key_refind(target)) {
        struct piece end = piece_measure(target, to == LEFT ? 0 : value_size(target) - 1, 1);
        end.count = 1;
        if (reserve_for(own, target, end.bytes)) {
            writer_push(&own->writes, 0, write->slot, target,
                        (to == RIGHT ? PUSH_RIGHT : 0) | (write->second.existed ? 0 : PUSH_CREATES),
                        0);
            piece_write(&own->writes, target, end);
            if (to == LEFT && follow_wants(own, target))
                follow_push(own, target);
        }
    }
    write_keep(write, from == LEFT);
}

static void write_list_edit(struct write *write)
{
    struct effect_store *own = write->own;
    const struct call *call = write->call;
    const struct key *key = &write->first.key;
    if (!write_as_sent(write))
        return;
    int64_t number = integer_at(call, 2);
    int64_t matches = (int64_t)write->matches;
    if (write->form == FORM_LIST_SET) {
        number += number < 0 ? (int64_t)write->first.old_size : 0;
        if ((size_t)number < own->copy.unfinished.sent)
            follow_command(own, key, call, &number, 0);
    } else if (matches > 0 && write->form == FORM_LIST_INSERT) {
        follow_command(own, key, call, NULL, 1);
    } else if (matches > 0) {
        number = number < 0 ? -matches : matches;
        follow_command(own, key, call, &number, -matches);
    }
}

static void write_string_edit(struct write *write)
{
    const struct call *call = write->call;
    if (!write_as_sent(write) || write->form == FORM_APPEND)
        return;
    size_t offset = integer_at(call, 2);
    follow_bytes(write->own, &write->first.key,
                 write->form == FORM_SET_BIT ? (struct index_range){offset / 8, 1}
                                             : (struct index_range){offset, call->argv[3].length});
}

// Any argument after the key may be a name, and it does no harm to follow one that is not.
static void write_named(struct write *write, struct written_key *written, const struct bytes *argv,
                        size_t argc)
{
    if (!write_replay(write, written, argv, argc))
        return;
    size_t lost = written->old_size - MIN(written->old_size, value_size(&written->key));
    for (size_t i = 2; i < argc; i++)
        follow_name(write->own, &written->key, argv[i], lost > 0);
    follow_loss(write->own, lost);
}

static void write_field_float(struct write *write)
{
    struct key *key = &write->first.key;
    struct bytes argv[] = {BYTES("hset"), key->name, write->call->argv[2], {0}};
    struct value value;
    CHECK(collection_key_get(key, argv[2], &value) && value.bytes.length <= LONG_DOUBLE_ROOM);
    char text[LONG_DOUBLE_ROOM];
    value_copy(value, 0, value.bytes.length, text);
    argv[3] = (struct bytes){text, value.bytes.length};
    write_named(write, &write->first, argv, COUNT_OF(argv));
}

static void write_set_move(struct write *write)
{
    const struct bytes *argv = write->call->argv;
    if (call_replied_zero(write->call) || bytes_equal(argv[1], argv[2]))
        return;
    write_named(write, &write->second, (struct bytes[]){BYTES("sadd"), argv[2], argv[3]}, 3);
    write_named(write, &write->first, (struct bytes[]){BYTES("srem"), argv[1], argv[3]}, 3);
}

// Reads a line of a marker and a number from a reply.
static size_t take_number_line(struct byte_cursor *cursor)
{
    char digit;
    size_t number = 0;
    byte_cursor_copy(cursor, &digit, 1);
    while (byte_cursor_copy(cursor, &digit, 1), digit != '\r')
        number = number * 10 + (digit - '0');
    byte_cursor_copy(cursor, &digit, 1);
    return number;
}

// Writes SREMs of the members in SPOP's reply, and returns how many they are.
static size_t write_popped(const struct write *write, struct effect_writer *writer, unsigned kind)
{
    const struct reply *reply = &write->call->reply;
    struct byte_cursor cursor = byte_queue_seek(reply->queue, reply->start.length);
    size_t count = write->call->argc == 3 ? take_number_line(&cursor) : 1;
    for (size_t i = 0; i < count; i++) {
        if (i % POPPED_PER_STEP == 0) {
            struct replay replay = {0, NULL, 2 + MIN(count - i, POPPED_PER_STEP), 1, true};
            writer_command_start(writer, kind, write->slot, &write->first.key, &replay);
            writer_argument(writer, BYTES("srem"), false);
        }
        size_t length = take_number_line(&cursor);
        writer_number(writer, 2 * length);
        while (length > 0) {
            struct bytes piece = byte_cursor_next(&cursor, length);
            writer_bytes(writer, piece);
            length -= piece.length;
        }
        char line_end[2];
        byte_cursor_copy(&cursor, line_end, sizeof(line_end));
    }
    return count;
}

static void write_set_pop(struct write *write)
{
    struct effect_store *own = write->own;
    size_t length = reply_length(&write->call->reply);
    if (!reserve_for(own, &write->first.key, length))
        return;
    write_popped(write, &own->writes, 0);
    if (!follow_wants(own, &write->first.key))
        return;
    writer_reserve(&own->pieces, length);
    follow_loss(own, write_popped(write, &own->pieces, KIND_UNFINISHED));
    writer_emit(&own->pieces, EFFECT_COPY);
}

// The room was made before the command ran, so its sources are as it found them.
static void write_derived(struct write *write, struct written_key *made, size_t made_position)
{
    struct effect_store *own = write->own;
    const struct call *call = write->call;
    if (!key_refind(&made->key))
        return;
    struct key_layout layout = command_keys(call->command, call->argv, call->argc);
    struct replay replay = {call->now_ms, call->argv, call->argc, made_position, false};
    for (size_t i = 0; i < layout.count; i++) {
        size_t position = key_layout_position(&layout, i);
        replay.key_existed |= made->existed && position != made_position &&
                              bytes_equal(call->argv[position], made->key.name);
    }
    writer_command_start(&own->writes, 0, write->slot, &made->key, &replay);
    bool is_copying = copy_covers(own, write->slot);
    // If the command has removed the unfinished key, that may have been a source.
    bool took_unfinished = write->had_unfinished && !own->copy.unfinished.is_open;
    bool target_has_sources = !took_unfinished;
    for (size_t position = 0, next_key = 0; position < call->argc; position++) {
        bool is_key = next_key < layout.count && key_layout_position(&layout, next_key) == position;
        next_key += is_key;
        if (position == made_position)
            continue;
        bool existed = false;
        if (is_key) {
            struct key source = keyspace_key(made->key.keyspace, call->argv[position]);
            existed = bytes_equal(source.name, made->key.name)
                          ? made->existed
                          : write->form == FORM_RENAME || key_refind(&source);
            target_has_sources &= !is_copying || !existed || copy_has_sent(own, &source);
        }
        writer_argument(&own->writes, call->argv[position], existed);
    }
    if (own->copy.unfinished.is_moving)
        return;
    if (!target_has_sources)
        copy_owe(own, &made->key, took_unfinished);
    else if (follow_wants(own, &made->key))
        copy_abandon(own);
}

static void write_expiry(struct write *write)
{
    struct key *key = &write->first.key;
    if (!reserve_for(write->own, key, 0))
        return;
    writer_step(&write->own->writes, KIND_EXPIRY, write->slot, key);
    writer_number(&write->own->writes, (uint64_t)entry_expiry(key->entry) + 1);
}

static void write_one_key(struct write *write)
{
    switch (write->form) {
    case FORM_REPLACE:
        write_string(write->own, write->slot, &write->first.key,
                     write->call->request_length + LONG_DOUBLE_ROOM);
        break;
    case FORM_EXPIRY:
        write_expiry(write);
        break;
    case FORM_APPEND:
    case FORM_SET_BYTES:
    case FORM_SET_BIT:
        write_string_edit(write);
        break;
    case FORM_PUSH_LEFT:
    case FORM_PUSH_RIGHT:
        write_push(write, write->form == FORM_PUSH_LEFT ? LEFT : RIGHT);
        break;
    case FORM_POP_LEFT:
    case FORM_POP_RIGHT:
        write_pop(write, write->form == FORM_POP_LEFT ? LEFT : RIGHT);
        break;
    case FORM_POP_ANY:
        write_pop_any(write);
        break;
    case FORM_TRIM:
        write_trim(write);
        break;
    case FORM_LIST_SET:
    case FORM_LIST_INSERT:
    case FORM_LIST_REMOVE:
        write_list_edit(write);
        break;
    case FORM_NAMED:
        write_named(write, &write->first, write->call->argv, write->call->argc);
        break;
    case FORM_FIELD_FLOAT:
        write_field_float(write);
        break;
    case FORM_RANGE:
        write_cut(write);
        break;
    default:
        CHECK(write->form == FORM_SET_POP);
        write_set_pop(write);
        break;
    }
}

void write_steps(struct write *write)
{
    switch (write->form) {
    case FORM_DERIVE:
        write_derived(write, &write->first, 1);
        break;
    case FORM_COPY:
    case FORM_RENAME:
        if (!call_replied_zero(write->call) &&
            !bytes_equal(write->first.key.name, write->second.key.name))
            write_derived(write, &write->second, 2);
        break;
    case FORM_LIST_MOVE:
        if (write->first.existed)
            write_list_move(write);
        break;
    case FORM_SET_MOVE:
        write_set_move(write);
        break;
    default:
        if (key_refind(&write->first.key))
            write_one_key(write);
    }
}
