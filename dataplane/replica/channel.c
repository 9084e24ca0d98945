#include "replica/channel.h"

#include "engine/handover.h"
#include "replica/following.h"

#define SLICE_BATCHES 32
#define SLICE_BYTES ((size_t)256 << 10)
// A longer payload is put together in the staging area. This leaves room for an argument a byte.
#define SHORT_PAYLOAD (ROUND_SPACE_SIZE / (EFFECT_ARGUMENT_SIZE + 1))

// The log's channel; or else an unused one, or the one that has been silent longest.
static struct channel *find_channel(struct replica *replica, uint64_t incarnation, uint32_t store)
{
    struct channel *stalest = replica->channels;
    struct channel *end = replica->channels + replica->channels_ever_used;
    for (struct channel *channel = replica->channels; channel < end; channel++) {
        if (counter_read(&channel->incarnation) == incarnation && channel->store == store)
            return channel;
        if (counter_read(&channel->heard_ns) < counter_read(&stalest->heard_ns))
            stalest = channel;
    }
    if (replica->channels_ever_used == REPLICA_MAX_CHANNELS)
        return stalest;
    return &replica->channels[replica->channels_ever_used++];
}

struct channel *channel_resume(struct shard *worker, uint64_t incarnation,
                               const struct hello *hello, uint64_t *session)
{
    struct replica *replica = worker->replica;
    lock_take(&replica->channels_lock);
    struct channel *channel = find_channel(replica, incarnation, hello->store);
    lock_take(&channel->lock);
    // A new serial leaves the slots of the old log following nobody, until they are claimed.
    if (counter_read(&channel->incarnation) != incarnation || channel->store != hello->store ||
        channel->log < hello->log) {
        counter_set(&channel->incarnation, incarnation);
        channel->store = hello->store;
        channel->log = hello->log;
        channel->serial = ++replica->last_serial;
        channel->session = channel->applied = 0;
    }
    bool can_resume = channel->log == hello->log && hello->offset <= channel->applied;
    if (can_resume)
        *session = channel->session = ++replica->last_serial;
    counter_set(&channel->heard_ns, worker->role.core->now_ns);
    lock_release(&channel->lock);
    lock_release(&replica->channels_lock);
    return can_resume ? channel : NULL;
}

// One call of channel_apply.
struct application {
    struct shard *worker;
    struct core *core;
    struct channel *channel;
    struct byte_queue *input;
    struct channel_slice slice;
};

static store_set store_of(const struct application *application, unsigned slot)
{
    return (store_set)1 << shard_of_slot(application->worker->replica, slot)->index;
}

// False if the record must be tried again.
static bool apply(struct application *application, const struct record_header *header,
                  const struct effect_frame *frame, struct request_space space)
{
    enum record_outcome outcome =
        following_take(application->worker, application->channel, header, frame, space);
    if (UNLIKELY(outcome == RECORD_LATER))
        return false;
    application->slice.has_refused |= outcome == RECORD_REFUSED;
    application->channel->applied += sizeof(*header) + header->length;
    counter_add(&application->worker->statistics.repl_applied_records, outcome == RECORD_TAKEN);
    return true;
}

// Applies a batch of the records that lie whole in the first chunk. False if there is none.
static bool apply_in_place(struct application *application, bool *must_wait)
{
    const struct chunk *head = application->input->head;
    struct bytes rest = {head->data + head->start, head->end - head->start};
    struct record_header headers[EFFECT_APPLY_BATCH];
    struct effect_frame frames[EFFECT_APPLY_BATCH];
    store_set stores = 0;
    size_t count = 0;
    bool are_effects = true;
    for (; count < EFFECT_APPLY_BATCH && rest.length >= sizeof(*headers); count++) {
        struct record_header *header = memcpy(&headers[count], rest.data, sizeof(*header));
        rest = bytes_after(rest, sizeof(*header));
        if (!record_is_sound(header) || header->length > rest.length)
            break;
        frames[count] =
            (struct effect_frame){.slot = header->slot, .payload = {rest.data, header->length}};
        rest = bytes_after(rest, header->length);
        stores |= store_of(application, header->slot);
        are_effects &= header->type == RECORD_WRITE || header->type == RECORD_COPY;
        __builtin_prefetch(&application->worker->replica->slots[header->slot]);
    }
    if (count == 0)
        return false;
    stores_hold(application->core, stores);
    if (count > 1 && are_effects)
        effects_prefetch(application->worker->replica->effects, frames, count);
    struct request_space space = space_at(application->core->round_space, ROUND_SPACE_SIZE);
    for (size_t i = 0; i < count && !*must_wait; i++)
        *must_wait = !apply(application, &headers[i], &frames[i], space);
    return true;
}

static bool apply_gathered(struct application *application, const struct record_header *header,
                           struct byte_cursor cursor)
{
    struct core *core = application->core;
    struct request_space round = space_at(core->round_space, ROUND_SPACE_SIZE);
    bool is_long = header->length > SHORT_PAYLOAD;
    if (is_long) {
        stores_release(core);
        lock_take(&core->engine->staging_lock);
    }
    struct request_space space = is_long ? core->engine->staging : round;
    space.back -= header->length;
    byte_cursor_copy(&cursor, space.back, header->length);
    struct effect_frame frame = {.slot = header->slot, .payload = {space.back, header->length}};
    if (is_long && request_space_left(&space) < ROUND_SPACE_SIZE)
        space = round;
    stores_hold(core, store_of(application, header->slot));
    bool is_applied = apply(application, header, &frame, space);
    if (is_long)
        lock_release(&core->engine->staging_lock);
    return is_applied;
}

// Goes on with the first record of the input. False if that needs more input, or is malformed.
static bool advance(struct application *application, bool *must_wait)
{
    struct record_header header;
    if (application->input->length < sizeof(header))
        return false;
    if (apply_in_place(application, must_wait))
        return true;
    struct byte_cursor cursor = byte_queue_seek(application->input, 0);
    byte_cursor_copy(&cursor, &header, sizeof(header));
    if (!record_is_sound(&header)) {
        application->slice.is_malformed = true;
        return false;
    }
    if (header.length > application->worker->replica->settings->max_request) {
        stores_hold(application->core, store_of(application, header.slot));
        following_reject(application->worker, application->channel, header.slot);
        application->slice.has_refused = true;
        application->channel->applied += sizeof(header) + header.length;
        return true;
    }
    if (application->input->length - sizeof(header) < header.length)
        return false;
    *must_wait = !apply_gathered(application, &header, cursor);
    return true;
}

struct channel_slice channel_apply(struct shard *worker, struct channel *channel,
                                   struct byte_queue *input, uint64_t offset)
{
    struct application application = {
        .worker = worker, .core = worker->role.core, .channel = channel, .input = input};
    uint64_t start = channel->applied;
    bool must_wait = false;
    for (unsigned batches = 0;; batches++) {
        // What has been applied goes, also if it came again, or is still coming.
        size_t done = MIN(channel->applied - offset, input->length);
        byte_queue_drop(input, done);
        offset += done;
        application.slice.has_more = input->length > 0 && (must_wait || batches == SLICE_BATCHES ||
                                                           channel->applied - start >= SLICE_BYTES);
        if (application.slice.has_more || !advance(&application, &must_wait))
            return application.slice;
    }
}
