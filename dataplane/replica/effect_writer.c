#include "replica/effect_writer.h"

static void rewind_to_own(struct effect_writer *writer)
{
    struct chunk *own = (struct chunk *)writer->own;
    if (UNLIKELY(own->next != NULL))
        byte_queue_rewind(&writer->queue, (struct byte_mark){.tail = own});
    own->end = 0;
    writer->queue.length = 0;
    reply_open(&writer->out, &writer->queue, 2);
}

void writer_init(struct effect_writer *writer, struct server *server, struct store *store,
                 struct effect_sink *sink)
{
    struct chunk *own = (struct chunk *)writer->own;
    own->capacity = sizeof(writer->own) - sizeof(*own);
    writer->queue = (struct byte_queue){own, own, 0, &writer->borrowed};
    writer->server = server;
    writer->store = store;
    writer->sink = sink;
    rewind_to_own(writer);
}

bool writer_borrow(struct effect_writer *writer, size_t bytes)
{
    // Evictions may add to this very payload.
    while (writer_room(writer) < bytes) {
        size_t pages = buffer_pages_for(bytes - writer_room(writer));
        if (!store_make_room(writer->store, pages * ARENA_PAGE_SIZE,
                             writer->server->settings->evict))
            return false;
        for (size_t i = 0; i < pages; i++)
            chunk_pool_add_pages(&writer->borrowed, arena_lend_page(&writer->store->arena),
                                 CHUNK_PAGE_SIZE);
    }
    return true;
}

ALWAYS_INLINE void write_text(struct effect_writer *writer, struct bytes bytes)
{
    writer_number(writer, bytes.length);
    writer_bytes(writer, bytes);
}

static void write_tenant(struct effect_writer *writer, unsigned tenant)
{
    if (tenant == TENANT_DEFAULT) {
        writer_byte(writer, 0);
        return;
    }
    const struct tenant_spec *spec = &writer->server->tenants.all[tenant].spec;
    write_text(writer, bytes_of_text(spec->name));
    writer_number(writer, spec->generation);
}

static void emit_payload(struct effect_writer *writer, enum effect_class class)
{
    writer->is_open = false;
    reply_commit(&writer->out);
    writer->sink->emit(writer->sink, class, writer->slot,
                       writer->out.overflowed ? NULL : &writer->queue);
    rewind_to_own(writer);
}

void writer_step(struct effect_writer *writer, unsigned kind, unsigned slot, const struct key *key)
{
    if (UNLIKELY(writer->is_open) &&
        (writer->slot != slot || writer->tenant != key->keyspace->tenant))
        emit_payload(writer, EFFECT_WRITE);
    if (!writer->is_open) {
        writer->is_open = true;
        writer->slot = slot;
        writer->tenant = key->keyspace->tenant;
        write_tenant(writer, writer->tenant);
    }
    writer_byte(writer, kind);
    write_text(writer, key->name);
}

void writer_emit(struct effect_writer *writer, enum effect_class class)
{
    if (LIKELY(writer->is_open))
        emit_payload(writer, class);
    while (UNLIKELY(writer->borrowed.free_page_count > 0))
        arena_return_page(&writer->store->arena, chunk_pool_remove_page(&writer->borrowed));
}

void writer_value_range(struct effect_writer *writer, struct value value, size_t offset,
                        size_t length)
{
    if (LIKELY(value.blob == 0)) {
        writer_bytes(writer, (struct bytes){value.bytes.data + offset, length});
        return;
    }
    for (struct value_reader reader = value_read(value, offset, length); reader.left > 0;)
        writer_bytes(writer, value_next(&reader));
}

void writer_text(struct effect_writer *writer, struct value value)
{
    writer_number(writer, value.bytes.length);
    writer_value_range(writer, value, 0, value.bytes.length);
}

void writer_element(struct effect_writer *writer, struct arena *arena,
                    const struct element *element)
{
    if (element->is_id) {
        writer_byte(writer, 0);
        writer_word(writer, element->id);
        return;
    }
    char unused[DECIMAL_ROOM];
    struct value value = element_value(arena, element, unused);
    writer_number(writer, value.bytes.length + 1);
    writer_value_range(writer, value, 0, value.bytes.length);
}

void writer_range(struct effect_writer *writer, unsigned kind, unsigned slot, const struct key *key,
                  struct index_range range)
{
    writer_step(writer, kind, slot, key);
    writer_number(writer, range.first);
    writer_number(writer, range.count);
}

void writer_push(struct effect_writer *writer, unsigned kind, unsigned slot, const struct key *key,
                 unsigned flags, uint32_t max_length)
{
    writer_step(writer, kind | KIND_PUSH, slot, key);
    writer_byte(writer, flags);
    writer_number(writer, max_length);
}

void writer_command_start(struct effect_writer *writer, unsigned kind, unsigned slot,
                          const struct key *key, const struct replay *replay)
{
    writer_step(writer, kind | KIND_COMMAND, slot, key);
    writer_number(writer, replay->now_ms);
    writer_number(writer, replay->argc);
    writer_number(writer, 2 * replay->key_position + replay->key_existed);
}

void writer_command(struct effect_writer *writer, unsigned kind, unsigned slot,
                    const struct key *key, const struct replay *replay)
{
    writer_command_start(writer, kind, slot, key, replay);
    writer_argument(writer, replay->argv[0], false);
    for (size_t i = 2; i < replay->argc; i++)
        writer_argument(writer, replay->argv[i], false);
}
