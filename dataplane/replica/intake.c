#include "replica/intake.h"

#include "engine/buffers.h"
#include "engine/client.h"
#include "engine/handover.h"
#include "replica/channel.h"
#include "replica/following.h"
#include "replica/tail.h"

#define SILENCE_LIMIT_NS (10 * NS_PER_SECOND)
// Input stops at this much while whole records are waiting.
#define BACKLOG_LIMIT ((size_t)256 << 10)

static void set_busy(struct intake *intake, bool is_busy)
{
    if (is_busy && !intake->is_busy)
        TAILQ_INSERT_TAIL(&intake->shard->busy_intakes, intake, queue);
    else if (!is_busy && intake->is_busy)
        TAILQ_REMOVE(&intake->shard->busy_intakes, intake, queue);
    intake->is_busy = is_busy;
}

static void forget(struct intake *intake)
{
    set_busy(intake, false);
    byte_queue_clear(&intake->records);
    byte_queue_clear(&intake->message);
    byte_queue_clear(&intake->ping);
    intake->shard = NULL;
}

// The primary connects again, and sends what was not applied.
static void abort_intake(struct intake *intake)
{
    struct transport *transport = intake->shard->role.core->transport;
    transport->ops->abort(transport, intake->stream);
    forget(intake);
}

static bool say(struct intake *intake, enum frame_type type, struct bytes payload)
{
    struct core *core = intake->shard->role.core;
    buffers_fill(core, payload.length);
    if (intake->stream->out.length > BACKLOG_LIMIT ||
        !frame_write(&intake->stream->out, type, payload))
        return false;
    core->transport->ops->send(core->transport, intake->stream);
    return true;
}

static struct bytes take_message(struct shard *shard, struct byte_queue *queue)
{
    struct bytes message = {shard->message, queue->length};
    struct byte_cursor cursor = byte_queue_seek(queue, 0);
    byte_cursor_copy(&cursor, shard->message, message.length);
    byte_queue_clear(queue);
    return message;
}

// False if the intake has gone.
static bool take_hello(struct intake *intake)
{
    struct shard *shard = intake->shard;
    struct transport *transport = shard->role.core->transport;
    struct hello hello;
    memcpy(&hello, take_message(shard, &intake->message).data, sizeof(hello));
    stores_release(shard->role.core);
    if (hello.version != FRAME_VERSION) {
        abort_intake(intake);
        return false;
    }
    intake->channel = channel_resume(shard, intake->incarnation, &hello, &intake->session);
    if (intake->channel == NULL) {
        say(intake, FRAME_UNKNOWN, BYTES(""));
        transport->ops->close(transport, intake->stream);
        forget(intake);
        return false;
    }
    intake->received = intake->acknowledged = hello.offset;
    // Word of a refusal may have been lost with the last connection.
    intake->is_in_doubt = true;
    return true;
}

static bool is_expected(const struct intake *intake, enum frame_type type)
{
    if (intake->channel == NULL)
        return type == FRAME_HELLO;
    return type == FRAME_DATA || (type == FRAME_PING && !intake->has_ping);
}

static void receive(struct intake *intake, struct bytes bytes)
{
    struct core *core = intake->shard->role.core;
    intake->heard_ns = core->now_ns;
    set_busy(intake, true);
    while (bytes.length > 0) {
        struct bytes piece;
        enum frame_status status = frame_read(&intake->reader, &bytes, &piece);
        if (status == FRAME_INCOMPLETE && piece.length == 0)
            return;
        enum frame_type type = intake->reader.header.type;
        if (status == FRAME_MALFORMED || !is_expected(intake, type) ||
            !buffers_append(core, &intake->message, piece)) {
            abort_intake(intake);
            return;
        }
        if (status == FRAME_WHOLE && type == FRAME_DATA) {
            intake->received += intake->message.length;
            byte_queue_prepend(&intake->message, &intake->records);
            byte_queue_prepend(&intake->records, &intake->message);
        } else if (status == FRAME_WHOLE && type == FRAME_PING) {
            byte_queue_prepend(&intake->ping, &intake->message);
            intake->has_ping = true;
            intake->ping_is_older_than_clock = false;
        } else if (status == FRAME_WHOLE && !take_hello(intake)) {
            return;
        }
    }
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    receive(stream->owner, bytes);
    stores_release(CONTAINER_OF(handler, struct shard, intake_handler)->role.core);
}

static void on_opened(struct stream_handler *handler, struct stream *stream)
{
    (void)handler;
    struct intake *intake = stream->owner;
    intake->stream = stream;
    stream->wants_drained = false;
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    (void)handler;
    abort_intake(stream->owner);
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    (void)handler;
    (void)error;
    forget(stream->owner);
}

static uint64_t progress(const struct intake *intake)
{
    return MIN(intake->channel->applied, intake->received);
}

static bool answer_ping(struct intake *intake)
{
    struct shard *shard = intake->shard;
    struct core *core = shard->role.core;
    tails_offer(shard, intake->channel, &intake->stream->out);
    // The STATUS is built in place, and its head is the longer.
    size_t count = (intake->ping.length - sizeof(struct ping)) / sizeof(uint16_t);
    uint16_t *entries = (uint16_t *)(shard->message + sizeof(struct status));
    struct status status = {0, progress(intake), shard->replica->settings->max_request};
    struct byte_cursor cursor = byte_queue_seek(&intake->ping, 0);
    byte_cursor_copy(&cursor, &status.asked_ns, sizeof(struct ping));
    byte_cursor_copy(&cursor, entries, count * sizeof(*entries));
    byte_queue_clear(&intake->ping);
    memcpy(shard->message, &status, sizeof(status));

    for (size_t i = 0; i < count; i++) {
        unsigned number = entries[i];
        if (number >= SLOT_COUNT)
            return false;
        stores_hold(core, (store_set)1 << shard_of_slot(shard->replica, number)->index);
        entries[i] = verdict_entry(
            number, following_answer(shard->replica, intake->channel, number, core->now_ns));
    }
    intake->has_ping = intake->is_in_doubt = intake->must_ask = false;
    intake->acknowledged = status.applied;
    return say(intake, FRAME_STATUS,
               (struct bytes){shard->message, sizeof(status) + count * sizeof(*entries)});
}

static bool answer(struct intake *intake)
{
    // A grant must not be dated before it was asked for, and the clock is read between turns.
    if (intake->has_ping && intake->ping_is_older_than_clock)
        return answer_ping(intake);
    intake->ping_is_older_than_clock = true;
    if (intake->is_in_doubt) {
        bool asks = intake->must_ask && !intake->has_ping;
        intake->must_ask = false;
        return !asks || say(intake, FRAME_DOUBT, BYTES(""));
    }
    if (intake->acknowledged == progress(intake))
        return true;
    intake->acknowledged = progress(intake);
    return say(intake, FRAME_ACK, BYTES_OF(intake->acknowledged));
}

// The channel is locked. False if the connection must go.
static bool serve(struct intake *intake)
{
    struct core *core = intake->shard->role.core;
    if (intake->channel->session != intake->session)
        return false;
    counter_set(&intake->channel->heard_ns, intake->heard_ns);
    struct channel_slice slice = channel_apply(intake->shard, intake->channel, &intake->records,
                                               intake->received - intake->records.length);
    intake->must_ask |= slice.has_refused && !intake->is_in_doubt;
    intake->is_in_doubt |= slice.has_refused;
    if (slice.is_malformed || !answer(intake))
        return false;

    bool pauses = slice.has_more && intake->records.length >= BACKLOG_LIMIT;
    if (pauses != intake->is_paused)
        core->transport->ops->pause(core->transport, intake->stream, pauses);
    intake->is_paused = pauses;
    set_busy(intake, slice.has_more || intake->has_ping);
    return true;
}

bool intakes_poll(struct shard *shard)
{
    bool has_worked = false;
    for (struct intake *next, *intake = TAILQ_FIRST(&shard->busy_intakes); intake != NULL;
         intake = next) {
        next = TAILQ_NEXT(intake, queue);
        struct channel *channel = intake->channel;
        if (channel == NULL) {
            set_busy(intake, false);
            continue;
        }
        has_worked |= intake->records.length > 0;
        lock_take(&channel->lock);
        bool goes_on = serve(intake);
        stores_release(shard->role.core);
        lock_release(&channel->lock);
        if (!goes_on)
            abort_intake(intake);
    }
    return has_worked;
}

void intake_adopt(struct shard *shard, struct client *client, uint64_t incarnation)
{
    struct intake *intake = shard->intakes;
    while (intake < shard->intakes + shard->intakes_ever_used && intake->shard != NULL)
        intake++;
    if (intake == shard->intakes + shard->replica->intake_capacity) {
        client->session.closing = true;
        return;
    }
    shard->intakes_ever_used = MAX(shard->intakes_ever_used, (size_t)(intake - shard->intakes) + 1);
    struct byte_queue empty = {.pool = &shard->role.core->buffers.pool};
    *intake = (struct intake){.shard = shard,
                              .incarnation = incarnation,
                              .heard_ns = shard->role.core->now_ns,
                              .records = empty,
                              .message = empty,
                              .ping = empty};
    client_detach(client, &shard->intake_handler, intake);
}

void intakes_close(struct shard *shard, bool all)
{
    for (size_t i = 0; i < shard->intakes_ever_used; i++) {
        struct intake *intake = &shard->intakes[i];
        if (intake->shard != NULL && intake->stream != NULL &&
            (all || shard->role.core->now_ns > intake->heard_ns + SILENCE_LIMIT_NS))
            abort_intake(intake);
    }
}

void intakes_init(struct shard *shard)
{
    TAILQ_INIT(&shard->busy_intakes);
    shard->intake_handler = (struct stream_handler){
        .opened = on_opened, .received = on_received, .ended = on_ended, .failed = on_failed};
}
