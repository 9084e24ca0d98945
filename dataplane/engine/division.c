#include "engine/division.h"

#include <sys/param.h>

#include "engine/buffers.h"
#include "engine/client.h"

#define PART_MAX_KEYS 4096
// With fewer keys, it is cheaper to take their stores than to hand the keys over.
#define SHARED_MIN_KEYS 256
_Static_assert(REQUEST_USUAL_ARGUMENTS <= SHARED_MIN_KEYS, "gather_usual divides nothing");
// Every part repeats the arguments before the keys.
#define PREFIX_MAX_BYTES 2048

static size_t prefix_bytes(const struct request *request)
{
    size_t bytes = REPLY_NUMBER_ROOM;
    for (int i = 0; i < request->route.command->keys.first; i++)
        bytes += REPLY_NUMBER_ROOM + request->argv[i].length;
    return bytes;
}

bool division_is_due(const struct core *core, const struct client *client,
                     const struct request *request)
{
    store_set stores = request->route.stores;
    size_t key_count = request->argc - request->route.command->keys.first;
    if (stores == 0 || key_count <= (is_one_store(stores) ? PART_MAX_KEYS : SHARED_MIN_KEYS))
        return false;
    // Parts must all succeed or all fail alike: so no key may be refused, nor memory run out.
    for (size_t i = 0; i < request->argc; i++) {
        if (request->argv[i].length > ENTRY_MAX_KEY)
            return false;
    }
    // In a cluster, a request runs whole or is refused whole.
    return core->role == NULL && core->server->settings->evict && client->session.authenticated &&
           !client->session.in_transaction && prefix_bytes(request) <= PREFIX_MAX_BYTES;
}

// Writes a part for each store that has any of these keys, and returns how many.
static uint32_t write_parts(const struct server *server, const struct request *request,
                            const struct bytes *keys, size_t count, struct reply *writer)
{
    uint16_t next[PART_MAX_KEYS];
    uint16_t firsts[SETTINGS_MAX_CORES] = {0};
    uint16_t counts[SETTINGS_MAX_CORES] = {0};
    for (size_t i = count; i-- > 0;) {
        unsigned owner = server_core_of(server, keys[i]);
        next[i] = firsts[owner];
        firsts[owner] = i;
        counts[owner]++;
    }
    uint32_t parts = 0;
    int prefix_count = request->route.command->keys.first;
    for (unsigned owner = 0; owner < server->core_count; owner++) {
        if (counts[owner] == 0)
            continue;
        parts++;
        reply_array(writer, prefix_count + counts[owner]);
        for (int i = 0; i < prefix_count; i++)
            reply_bulk(writer, request->argv[i]);
        for (size_t left = counts[owner], i = firsts[owner]; left > 0; left--, i = next[i])
            reply_bulk(writer, keys[i]);
    }
    return parts;
}

bool division_start(struct core *core, struct client *client, const struct request *request)
{
    size_t first = request->route.command->keys.first;
    size_t most_parts = howmany(request->argc, PART_MAX_KEYS) * core->server->core_count;
    // An inline request grows when it becomes an array.
    size_t size = request->length + request->argc * sizeof("$99999\r\n\r\n") +
                  most_parts * prefix_bytes(request) + client->borrowed.length;
    if (!buffers_fill(core, size))
        return false;

    struct byte_queue parts = {.pool = &core->buffers.pool};
    struct reply writer;
    reply_open(&writer, &parts, 2);
    client->division = (struct division){0};
    for (size_t at = first; at < request->argc; at += PART_MAX_KEYS)
        client->division.parts_left += write_parts(core->server, request, request->argv + at,
                                                   MIN(request->argc - at, PART_MAX_KEYS), &writer);
    reply_commit(&writer);
    CHECK(!writer.overflowed);

    client_consume(client, request->length);
    client_keep_input(core, client);
    byte_queue_prepend(&client->input, &parts);
    return true;
}

void division_collect(struct client *client, struct byte_queue *out, struct byte_mark start)
{
    struct division *division = &client->division;
    char text[REPLY_NUMBER_ROOM];
    size_t length = MIN(out->length - start.length, sizeof(text));
    struct byte_cursor cursor = byte_queue_seek(out, start.length);
    byte_cursor_copy(&cursor, text, length);

    int64_t count;
    division->parts_left--;
    if (text[0] == ':' && decimal_parse((struct bytes){text + 1, length - 3}, &count)) {
        division->total += count;
    } else if (!division->has_replied) {
        division->has_replied = true;
        return;
    }
    byte_queue_rewind(out, start);
    if (division->parts_left == 0 && !division->has_replied) {
        length = reply_put_number(text, ':', division->total) - text;
        client->broken |= !byte_queue_append(out, (struct bytes){text, length});
    }
}
