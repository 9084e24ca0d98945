#include "commands/long_reply.h"

#define MOST_RESTARTS 1

// It lives in a chunk of the connection's pool, so an idle connection pays only for a pointer.
struct long_reply {
    struct chunk *home;
    struct byte_queue slices;
    size_t done;    // items
    size_t found;   // by a search
    size_t counted; // bytes of slices that were only measured
    bool only_measures;
    bool is_measured;
    unsigned restarts;
    struct keyspace *keyspace; // NULL if no key is watched
    uint64_t hash;
    uint64_t flush_count;
    uint32_t version;
};

#define HOME_SIZE (sizeof(struct long_reply) + _Alignof(struct long_reply))

size_t long_reply_bytes(const struct session *session)
{
    return session->long_reply != NULL ? session->long_reply->slices.length : 0;
}

static void end(struct session *session)
{
    struct long_reply *state = session->long_reply;
    if (state == NULL)
        return;
    if (state->keyspace != NULL)
        watch_remove(&state->keyspace->watches, &state->keyspace->store->arena, state->hash);
    byte_queue_clear(&state->slices);
    chunk_release(state->slices.pool, state->home);
    session->long_reply = NULL;
}

void session_end_pause(struct session *session)
{
    end(session);
    staged_copy_end(&session->copy);
    session->paused_stores = 0;
}

static void start_over(struct long_reply *state)
{
    byte_queue_clear(&state->slices);
    state->done = state->found = state->counted = 0;
    state->only_measures = false;
    if (state->keyspace == NULL)
        return;
    state->version = watch_version(&state->keyspace->watches, state->hash);
    state->flush_count = state->keyspace->flush_count;
}

static bool is_current(const struct long_reply *state)
{
    return state->version == watch_version(&state->keyspace->watches, state->hash) &&
           state->flush_count == state->keyspace->flush_count;
}

// The pool has a free page.
static struct long_reply *begin(struct call *call, const struct key *key)
{
    struct chunk_pool *pool = call->reply.queue->pool;
    struct chunk *home = chunk_take(pool, HOME_SIZE);
    size_t padding = -(uintptr_t)home->data % _Alignof(struct long_reply);
    struct long_reply *state = (struct long_reply *)(home->data + padding);
    *state = (struct long_reply){.home = home, .slices.pool = pool};
    if (key != NULL) {
        state->keyspace = key->keyspace;
        state->hash = key->hash;
        watch_add(&key->keyspace->watches, &key->store->arena, key->hash);
    }
    start_over(state);
    // Whatever ends this command will now end the pause too.
    call->session->paused_stores = call->route->stores;
    return call->session->long_reply = state;
}

static void write_all(struct call *call, const struct items *items)
{
    size_t stop = call->reply.queue->length + call->most_missing + LONG_REPLY_BYTES;
    for (size_t done = 0; done < items->count && !call_reply_is_hopeless(call);) {
        done += items->write(&call->reply, items->source,
                             (struct index_range){done, items->count - done}, stop);
    }
}

static void ask_for_buffers(struct call *call, size_t bytes)
{
    // What has gathered makes it a large transfer, which takes turns and may be refused.
    if (long_reply_bytes(call->session) > BUFFER_SMALL_TRANSFER)
        bytes = MAX(bytes, BUFFER_SMALL_TRANSFER);
    call->wanted_buffer_bytes = bytes + 2 * (size_t)CHUNK_PAGE_SIZE; // for the header and the state
    call->stopped_for_reply = true;
}

static bool write_slice(struct call *call, struct long_reply *state, const struct items *items)
{
    size_t bytes = state->restarts > 0 ? LONG_REPLY_BYTES : call->slice_bytes;
    if (state->slices.length > BUFFER_SMALL_TRANSFER &&
        state->slices.pool->free_page_count < buffer_pages_for(bytes)) {
        ask_for_buffers(call, bytes);
        return false;
    }
    struct reply slice;
    reply_open(&slice, &state->slices, call->reply.protocol);
    struct index_range range = {state->done,
                                MIN(items->count - state->done, bytes / items->least_size)};
    size_t count = items->write(&slice, items->source, range, state->slices.length + bytes);
    size_t length = reply_length(&slice);
    if (state->only_measures) {
        state->counted += length;
        reply_rewind(&slice);
    } else if (slice.overflowed) {
        reply_rewind(&slice);
        ask_for_buffers(call, length);
        return false;
    }
    state->done += count;
    state->found += items->found != NULL ? *items->found : 0;
    return true;
}

// Buffers cost keys, so a reply that looks as if it may never fit is measured first.
static bool looks_too_long(const struct call *call, const struct long_reply *state, size_t count)
{
    double expected = (double)state->slices.length / (double)state->done * (double)count;
    return !state->is_measured && expected > (double)call->most_missing / 2;
}

static void go_on(struct call *call, struct long_reply *state, const struct items *items)
{
    if (!write_slice(call, state, items))
        return;
    if (buffer_pages_for(state->counted) * CHUNK_PAGE_SIZE > call->most_missing) {
        reply_rewind(&call->reply);
        reply_error(&call->reply, "OOM the reply is larger than the limit of %zu bytes",
                    call->most_missing);
        return;
    }
    if (state->done < items->count) {
        if (!state->only_measures && looks_too_long(call, state, items->count)) {
            state->only_measures = true;
            state->counted = state->slices.length;
            byte_queue_clear(&state->slices);
        }
        call_pause(call);
    } else if (state->only_measures) {
        state->is_measured = true;
        start_over(state);
        call_pause(call);
    } else {
        if (items->found != NULL)
            reply_array(&call->reply, state->found);
        reply_take_queue(&call->reply, &state->slices);
    }
}

void reply_in_slices(struct call *call, const struct key *key, const struct items *items)
{
    struct long_reply *state = call->session->long_reply;
    bool can_watch = key == NULL || watch_room(&key->keyspace->watches) == 0 ||
                     key->store->arena.free_page_count > arena_pages_for(0);
    if (!call->session->may_pause || !can_watch) {
        write_all(call, items);
    } else if (call->slice_bytes == 0 ||
               (state == NULL && call->reply.queue->pool->free_page_count == 0)) {
        ask_for_buffers(call, 0);
    } else if (state == NULL) {
        go_on(call, begin(call, key), items);
    } else if (key == NULL) {
        go_on(call, state, items);
    } else {
        counter_add(&key->keyspace->totals.hits, -1); // its first run has been counted
        if (!is_current(state)) {
            state->restarts++;
            start_over(state);
        }
        if (state->restarts > MOST_RESTARTS)
            write_all(call, items);
        else
            go_on(call, state, items);
    }
}

struct substring {
    struct value value;
    struct index_range range;
};

static size_t write_bytes(struct reply *reply, const void *source, struct index_range range,
                          UNUSED size_t stop)
{
    const struct substring *whole = source;
    struct value_reader reader =
        value_read(whole->value, whole->range.first + range.first, range.count);
    while (reader.left > 0 && !reply->overflowed)
        reply_raw(reply, value_next(&reader));
    reply->missing += reader.left;
    if (range.first + range.count == whole->range.count)
        reply_bulk_close(reply);
    return range.count;
}

void reply_substring(struct call *call, const struct key *key, struct value value,
                     struct index_range range)
{
    struct substring whole = {value, range};
    reply_bulk_open(&call->reply, range.count);
    if (range.count <= LONG_REPLY_BYTES)
        write_bytes(&call->reply, &whole, (struct index_range){0, range.count}, SIZE_MAX);
    else
        reply_in_slices(call, key,
                        &(struct items){write_bytes, &whole, range.count, .least_size = 1});
}
