#include "replica/frame.h"

#include <rte_hash_crc.h>
#include <sys/param.h>

#define MAX_LIST (SLOT_COUNT * sizeof(uint16_t))

static bool is_list_after(size_t length, size_t head)
{
    return length >= head && length - head <= MAX_LIST && length % sizeof(uint16_t) == 0;
}

static bool is_sound(struct frame_header header)
{
    switch (header.type) {
    case FRAME_HELLO:
        return header.length == sizeof(struct hello);
    case FRAME_DATA:
        return header.length <= FRAME_MAX_LENGTH;
    case FRAME_PING:
        return is_list_after(header.length, sizeof(struct ping));
    case FRAME_ACK:
        return header.length == sizeof(uint64_t);
    case FRAME_STATUS:
        return is_list_after(header.length, sizeof(struct status));
    case FRAME_DOUBT:
    case FRAME_UNKNOWN:
        return header.length == 0;
    case FRAME_TAIL:
        return header.length >= sizeof(struct record_header) && header.length <= FRAME_MAX_LENGTH;
    default:
        return false;
    }
}

// rte_hash_crc itself needs aligned bytes.
static uint32_t check_more(uint32_t check, struct bytes bytes)
{
    for (; bytes.length >= sizeof(uint64_t); bytes = bytes_after(bytes, sizeof(uint64_t)))
        check = rte_hash_crc_8byte(load_u64(bytes.data), check);
    for (size_t i = 0; i < bytes.length; i++)
        check = rte_hash_crc_1byte(bytes.data[i], check);
    return check;
}

static uint32_t check_start(uint32_t type, uint32_t length)
{
    return rte_hash_crc_4byte(length, rte_hash_crc_4byte(type, UINT32_MAX));
}

static struct bytes take(struct frame_reader *reader, struct bytes *input, size_t up_to)
{
    struct bytes piece = {input->data, MIN(input->length, up_to - reader->taken)};
    *input = bytes_after(*input, piece.length);
    reader->taken += piece.length;
    return piece;
}

enum frame_status frame_read(struct frame_reader *reader, struct bytes *input, struct bytes *piece)
{
    *piece = BYTES("");
    if (reader->taken < sizeof(reader->header)) {
        char *to = (char *)&reader->header + reader->taken;
        bytes_copy(to, take(reader, input, sizeof(reader->header)));
        if (reader->taken < sizeof(reader->header))
            return FRAME_INCOMPLETE;
        reader->check = check_start(reader->header.type, reader->header.length);
    }
    if (!is_sound(reader->header))
        return FRAME_MALFORMED;
    size_t total = sizeof(reader->header) + reader->header.length;
    *piece = take(reader, input, total);
    reader->check = check_more(reader->check, *piece);
    if (reader->taken < total)
        return FRAME_INCOMPLETE;
    reader->taken = 0;
    return ~reader->check == reader->header.check ? FRAME_WHOLE : FRAME_MALFORMED;
}

static bool write_header(struct byte_queue *out, enum frame_type type, size_t length,
                         uint32_t check)
{
    struct frame_header header = {type, length, ~check};
    return byte_queue_append(out, (struct bytes){(const char *)&header, sizeof(header)});
}

bool frame_write(struct byte_queue *out, enum frame_type type, struct bytes payload)
{
    struct byte_mark start = byte_queue_mark(out);
    uint32_t check = check_more(check_start(type, payload.length), payload);
    if (write_header(out, type, payload.length, check) && byte_queue_append(out, payload))
        return true;
    byte_queue_rewind(out, start);
    return false;
}

bool frame_write_from(struct byte_queue *out, enum frame_type type, struct byte_cursor *from,
                      size_t length)
{
    struct byte_mark start = byte_queue_mark(out);
    uint32_t check = check_start(type, length);
    struct byte_cursor ahead = *from;
    for (size_t left = length; left > 0;) {
        struct bytes piece = byte_cursor_next(&ahead, left);
        check = check_more(check, piece);
        left -= piece.length;
    }
    if (write_header(out, type, length, check) && byte_queue_append_from(out, from, length))
        return true;
    byte_queue_rewind(out, start);
    return false;
}

bool record_is_sound(const struct record_header *header)
{
    if (header->slot >= SLOT_COUNT || header->type < RECORD_WRITE || header->type > RECORD_TAIL)
        return false;
    if (header->type == RECORD_TAIL)
        return header->length >= sizeof(struct tail_link);
    return header->type < RECORD_CLAIM || header->length == sizeof(struct claim);
}
