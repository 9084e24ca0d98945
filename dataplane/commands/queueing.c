#include "commands/queueing.h"

#include <inttypes.h>
#include <sys/param.h>

struct watch_record {
    uint64_t hash;
    uint64_t flush_count;
    int64_t expiry;
    uint32_t version;
    uint16_t tenant;
    uint8_t core;
    bool existed;
};

static void append(struct byte_queue *queue, const void *data, size_t length)
{
    CHECK(byte_queue_append(queue, (struct bytes){data, length}));
}

// Sees that `bytes` can be appended to one of the transaction's queues, as call_reserve does.
static bool reserve_within_limit(struct call *call, size_t bytes)
{
    const struct transaction *transaction = &call->session->transaction;
    uint64_t limit = call->server->settings->max_request;
    size_t total = transaction_bytes(transaction) + bytes;
    if (total > limit) {
        reply_error(&call->reply, "ERR transaction is larger than max-request (%" PRIu64 " bytes)",
                    limit);
        return false;
    }
    if (total > BUFFER_SMALL_TRANSFER)
        bytes += BUFFER_BURST;
    if (transaction->queued.pool->free_page_count >= buffer_pages_for(bytes))
        return true;
    call->wanted_buffer_bytes = bytes + CHUNK_PAGE_SIZE; // the reply may take a page first
    call->stopped_for_reply = true;
    return false;
}

void transaction_fail(struct session *session)
{
    if (session->in_transaction) {
        session->transaction.has_failed = true;
        byte_queue_clear(&session->transaction.queued);
    }
}

void transaction_queue(struct call *call)
{
    struct transaction *transaction = &call->session->transaction;
    size_t bytes = call_argument_bytes(call, 0);
    if (!transaction->has_failed) {
        if (!reserve_within_limit(call, (1 + call->argc) * sizeof(uint32_t) + bytes)) {
            if (call->reply.is_error)
                transaction_fail(call->session);
            return;
        }
        append(&transaction->queued, &(uint32_t){call->argc}, sizeof(uint32_t));
        for (size_t i = 0; i < call->argc; i++) {
            append(&transaction->queued, &(uint32_t){call->argv[i].length}, sizeof(uint32_t));
            append(&transaction->queued, call->argv[i].data, call->argv[i].length);
        }
        transaction->count++;
        transaction->writes |= call->command->flags & COMMAND_WRITE;
        transaction->stores |= call->route->stores;
        transaction->largest = MAX(transaction->largest, call->argc * sizeof(struct bytes) + bytes);
    }
    reply_raw(&call->reply, BYTES("+QUEUED\r\n"));
}

struct parsed_request transaction_take(struct transaction *transaction, struct request_space space)
{
    struct byte_cursor cursor = byte_queue_seek(&transaction->queued, 0);
    struct parsed_request request = {.argv = space.front, .length = sizeof(uint32_t)};
    byte_cursor_copy(&cursor, &request.argc, sizeof(uint32_t));
    for (size_t i = 0; i < request.argc; i++) {
        uint32_t length;
        byte_cursor_copy(&cursor, &length, sizeof(length));
        space.back -= length;
        byte_cursor_copy(&cursor, space.back, length);
        request.argv[i] = (struct bytes){space.back, length};
        request.length += sizeof(length) + length;
    }
    byte_queue_drop(&transaction->queued, request.length);
    transaction->count--;
    return request;
}

void transaction_write(const struct transaction *transaction, struct reply *writer)
{
    struct byte_cursor cursor = byte_queue_seek(&transaction->queued, 0);
    for (uint32_t i = 0, argc; i < transaction->count; i++) {
        byte_cursor_copy(&cursor, &argc, sizeof(argc));
        reply_array(writer, argc);
        for (uint32_t length; argc > 0; argc--) {
            byte_cursor_copy(&cursor, &length, sizeof(length));
            reply_bulk_open(writer, length);
            for (struct bytes piece; length > 0; length -= piece.length)
                reply_raw(writer, piece = byte_cursor_next(&cursor, length));
            reply_bulk_close(writer);
        }
    }
}

bool transaction_watch(struct call *call)
{
    struct transaction *transaction = &call->session->transaction;
    FOR_EACH_STORE (owner, call->route->stores) {
        struct keyspace *keyspace = call_keyspace(call, owner);
        if (watch_room(&keyspace->watches) > 0)
            call_reserve(call, keyspace->store, watch_room(&keyspace->watches));
    }
    if (call->short_stores != 0 ||
        !reserve_within_limit(call, (call->argc - 1) * sizeof(struct watch_record)))
        return false;
    for (size_t i = 1; i < call->argc; i++) {
        struct key key = call_key(call, i, KEY_PEEK);
        watch_add(&key.keyspace->watches, &key.store->arena, key.hash);
        struct watch_record record = {
            .hash = key.hash,
            .flush_count = key.keyspace->flush_count,
            .expiry = key.entry ? entry_expiry(key.entry) : NO_EXPIRY,
            .version = watch_version(&key.keyspace->watches, key.hash),
            .tenant = call->session->tenant,
            .core = server_core_of(call->server, key.name),
            .existed = key.entry != NULL,
        };
        append(&transaction->watches, &record, sizeof(record));
    }
    transaction->stores |= call->route->stores;
    return true;
}

bool transaction_saw_change(const struct server *server, const struct transaction *transaction)
{
    struct byte_cursor cursor = byte_queue_seek(&transaction->watches, 0);
    struct watch_record record;
    for (size_t left = transaction->watches.length; left > 0; left -= sizeof(record)) {
        byte_cursor_copy(&cursor, &record, sizeof(record));
        const struct store *store = server->stores[record.core];
        const struct keyspace *keyspace = &store->keyspaces[record.tenant];
        if (record.version != watch_version(&keyspace->watches, record.hash) ||
            (record.existed && record.flush_count != keyspace->flush_count) ||
            (record.expiry != NO_EXPIRY && record.expiry < store->now_ms))
            return true;
    }
    return transaction->has_lost_watches;
}

void transaction_unwatch(const struct server *server, struct transaction *transaction)
{
    struct byte_cursor cursor = byte_queue_seek(&transaction->watches, 0);
    struct watch_record record;
    for (size_t left = transaction->watches.length; left > 0; left -= sizeof(record)) {
        byte_cursor_copy(&cursor, &record, sizeof(record));
        struct store *store = server->stores[record.core];
        watch_remove(&store->keyspaces[record.tenant].watches, &store->arena, record.hash);
    }
    byte_queue_clear(&transaction->watches);
    transaction->has_lost_watches = false;
}

void transaction_reset(const struct server *server, struct session *session)
{
    struct transaction *transaction = &session->transaction;
    transaction_unwatch(server, transaction);
    byte_queue_clear(&transaction->queued);
    *transaction =
        (struct transaction){.queued = transaction->queued, .watches = transaction->watches};
    session->in_transaction = false;
}
