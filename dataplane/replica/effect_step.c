#include "replica/effect_step.h"

#include <endian.h>
#include <math.h>

#include "store/list.h"
#include "store/string_value.h"
#include "store/zset.h"

// Far enough below the limit that no command overflows by adding to it.
#define LATEST_TIME (INT64_MAX / 2)

static NEVER_INLINE uint64_t fail(struct step_reader *reader)
{
    *reader = (struct step_reader){BYTES(""), true};
    return 0;
}

ALWAYS_INLINE struct bytes read_bytes(struct step_reader *reader, uint64_t length)
{
    if (UNLIKELY(length > reader->rest.length))
        length = fail(reader);
    struct bytes bytes = {reader->rest.data, length};
    reader->rest = bytes_after(reader->rest, length);
    return bytes;
}

ALWAYS_INLINE unsigned read_byte(struct step_reader *reader)
{
    struct bytes byte = read_bytes(reader, 1);
    return LIKELY(byte.length > 0) ? (uint8_t)*byte.data : 0;
}

ALWAYS_INLINE uint64_t read_word(struct step_reader *reader)
{
    struct bytes word = read_bytes(reader, sizeof(uint64_t));
    return LIKELY(word.length > 0) ? le64toh(load_u64(word.data)) : 0;
}

ALWAYS_INLINE uint64_t read_number(struct step_reader *reader, uint64_t most)
{
    uint64_t number;
    return LIKELY(varint_take(&reader->rest, &number) && number <= most) ? number : fail(reader);
}

ALWAYS_INLINE struct bytes read_text(struct step_reader *reader, size_t most)
{
    return read_bytes(reader, read_number(reader, most));
}

static int64_t read_expiry(struct step_reader *reader)
{
    return (int64_t)(read_number(reader, (uint64_t)INT64_MAX + 1) - 1);
}

bool step_read_tenant(struct step_reader *reader, struct step_tenant *tenant)
{
    tenant->name = read_text(reader, TENANT_MAX_NAME);
    tenant->generation = tenant->name.length > 0 ? read_number(reader, UINT64_MAX) : 0;
    return !reader->has_failed;
}

struct bytes step_read_argument(struct step_reader *reader, bool *is_existing_key)
{
    uint64_t number = read_number(reader, 2 * STRING_MAX_LENGTH + 1);
    *is_existing_key = number % 2;
    return read_bytes(reader, number / 2);
}

void step_read_element(struct step_reader *reader, struct element *element)
{
    uint64_t number = read_number(reader, STRING_MAX_LENGTH + 1);
    if (number == 0)
        *element = (struct element){.id = (int64_t)read_word(reader), .is_id = true};
    else
        *element = element_of_bytes(read_bytes(reader, number - 1));
}

struct named_element step_read_named(struct step_reader *reader, enum value_type type)
{
    struct named_element element = {read_text(reader, STRING_MAX_LENGTH), BYTES(""), 0};
    if (type == TYPE_ZSET)
        element.score = score_of_lead(read_word(reader));
    else if (type != TYPE_SET)
        element.value = read_text(reader, STRING_MAX_LENGTH);
    if (isnan(element.score))
        fail(reader);
    return element;
}

static void read_command(struct step_reader *reader, struct effect_step *step)
{
    step->body.command.now_ms = (int64_t)read_number(reader, LATEST_TIME);
    size_t argc = step->body.command.argc = read_number(reader, INT32_MAX);
    uint64_t position = read_number(reader, UINT32_MAX);
    step->body.command.key_position = position / 2;
    step->body.command.key_existed = position % 2;
    if (position / 2 == 0 || position / 2 >= argc)
        fail(reader);
    step->text = reader->rest;
    bool is_existing_key;
    for (size_t i = 1; i < argc && !reader->has_failed; i++)
        step_read_argument(reader, &is_existing_key);
    step->text.length -= reader->rest.length;
}

static void read_piece(struct step_reader *reader, struct effect_step *step)
{
    unsigned type = read_byte(reader);
    if (type > TYPE_BTREE || !step->is_for_unfinished)
        type = fail(reader);
    step->body.piece.type = type;
    if (step->flags & PIECE_LAST) {
        step->expiry = read_expiry(reader);
        step->body.piece.final_size = read_number(reader, UINT32_MAX);
    }
    step->range = (struct index_range){0};
    if (type == TYPE_STRING) {
        step->range.first = read_number(reader, STRING_MAX_LENGTH);
        step->text = read_bytes(reader, reader->rest.length);
        if (step->text.length > STRING_MAX_LENGTH - step->range.first)
            fail(reader);
        return;
    }
    step->text = reader->rest;
    for (struct element element; reader->rest.length > 0; step->range.count++) {
        if (type == TYPE_LIST)
            step_read_element(reader, &element);
        else
            step_read_named(reader, type);
    }
    if (step->range.count == 0 && step->flags & PIECE_FIRST)
        fail(reader);
}

bool step_peek(struct step_reader *reader, struct effect_step *step)
{
    unsigned kind = read_byte(reader);
    step->kind = kind & ~KIND_UNFINISHED;
    step->is_for_unfinished = kind & KIND_UNFINISHED;
    step->key = read_text(reader, ENTRY_MAX_KEY);
    step->flags = step->kind == KIND_PUSH || step->kind == KIND_PIECE ? read_byte(reader) : 0;
    return !reader->has_failed;
}

bool step_read(struct step_reader *reader, struct effect_step *step)
{
    step_peek(reader, step);
    switch (step->kind) {
    case KIND_REMOVE:
    case KIND_FLUSH:
        break;
    case KIND_STRING:
        step->expiry = read_expiry(reader);
        step->text = read_text(reader, STRING_MAX_LENGTH);
        break;
    case KIND_COMMAND:
        read_command(reader, step);
        break;
    case KIND_PUSH:
        step->body.push.max_length = read_number(reader, LIST_MAX_LENGTH);
        step_read_element(reader, &step->body.push.element);
        break;
    case KIND_KEEP:
    case KIND_CUT:
        step->range.first = read_number(reader, UINT32_MAX);
        step->range.count = read_number(reader, UINT32_MAX);
        break;
    case KIND_EXPIRY:
        step->expiry = read_expiry(reader);
        break;
    case KIND_PIECE:
        read_piece(reader, step);
        break;
    case KIND_RENAME:
        step->text = read_text(reader, ENTRY_MAX_KEY);
        break;
    default:
        fail(reader);
    }
    return !reader->has_failed;
}
