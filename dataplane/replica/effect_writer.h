// Puts payloads together: see effect_format.h. Writing never fails or evicts. A payload that
// outgrows its memory is emitted as lost.
#pragma once

#include <endian.h>

#include "commands/call.h"
#include "replica/effect_format.h"
#include "replica/effect_sink.h"
#include "store/block.h"

// Holds any step that has two keys and no other text.
#define WRITER_OWN_SIZE ((size_t)80 << 10)

struct effect_writer {
    struct reply out;
    struct byte_queue queue;
    struct chunk_pool borrowed; // pages of the store, for as long as one payload needs them
    struct server *server;
    struct store *store;
    struct effect_sink *sink;
    bool is_open;
    unsigned slot;
    unsigned tenant;
    _Alignas(CACHE_LINE) char own[WRITER_OWN_SIZE];
};

void writer_init(struct effect_writer *writer, struct server *server, struct store *store,
                 struct effect_sink *sink);

static inline size_t writer_room(const struct effect_writer *writer)
{
    return writer->out.end - writer->out.at +
           writer->borrowed.free_page_count * (CHUNK_PAGE_CAPACITY - REPLY_NUMBER_ROOM);
}

// Enough for a step that has all of a request's arguments.
static inline size_t writer_request_size(const struct call *call)
{
    return call->request_length + call->argc * sizeof(uint32_t);
}

bool writer_borrow(struct effect_writer *writer, size_t bytes);

// Sees that `bytes` more can be written, beside a step's key and numbers. If there is no room yet
// it evicts and moves keys, as store_make_room.
static inline bool writer_reserve(struct effect_writer *writer, size_t bytes)
{
    bytes += ENTRY_MAX_KEY + REPLY_MAX_ROOM;
    return LIKELY(writer_room(writer) >= bytes) || writer_borrow(writer, bytes);
}

// Starts a step, and a payload if none is open. One that is open for another slot or tenant is
// first emitted as a write.
void writer_step(struct effect_writer *writer, unsigned kind, unsigned slot, const struct key *key);
// Emits the payload, if one is open, and gives back what was borrowed.
void writer_emit(struct effect_writer *writer, enum effect_class class);

static inline void writer_byte(struct effect_writer *writer, unsigned byte)
{
    *reply_room(&writer->out, 1) = (char)byte;
    writer->out.at++;
}

static inline void writer_number(struct effect_writer *writer, uint64_t number)
{
    writer->out.at = varint_put(reply_room(&writer->out, VARINT_MAX_SIZE), number);
}

static inline void writer_word(struct effect_writer *writer, uint64_t word)
{
    store_u64(reply_room(&writer->out, sizeof(word)), htole64(word));
    writer->out.at += sizeof(word);
}

static inline void writer_bytes(struct effect_writer *writer, struct bytes bytes)
{
    struct reply *out = &writer->out;
    if (LIKELY(bytes.length <= (size_t)(out->end - out->at)))
        out->at = bytes_copy(out->at, bytes);
    else
        reply_raw_split(out, bytes);
}

void writer_value_range(struct effect_writer *writer, struct value value, size_t offset,
                        size_t length);
void writer_text(struct effect_writer *writer, struct value value);
void writer_element(struct effect_writer *writer, struct arena *arena,
                    const struct element *element);

// A step of KIND_KEEP or KIND_CUT.
void writer_range(struct effect_writer *writer, unsigned kind, unsigned slot, const struct key *key,
                  struct index_range range);
// The start of a step, up to its element. Here `kind` is 0 or KIND_UNFINISHED.
void writer_push(struct effect_writer *writer, unsigned kind, unsigned slot, const struct key *key,
                 unsigned flags, uint32_t max_length);

// A command as a step names it.
struct replay {
    int64_t now_ms;
    const struct bytes *argv;
    size_t argc;
    size_t key_position;
    bool key_existed;
};

// The start of a step, up to its arguments.
void writer_command_start(struct effect_writer *writer, unsigned kind, unsigned slot,
                          const struct key *key, const struct replay *replay);
// A whole step, for a command whose only key is its first argument.
void writer_command(struct effect_writer *writer, unsigned kind, unsigned slot,
                    const struct key *key, const struct replay *replay);

static inline void writer_argument(struct effect_writer *writer, struct bytes bytes,
                                   bool is_existing_key)
{
    writer_number(writer, 2 * bytes.length + is_existing_key);
    writer_bytes(writer, bytes);
}
