#include "replica/feed.h"

#include "engine/buffers.h"
#include "engine/handover.h"
#include "replica/leading.h"
#include "replica/log.h"
#include "replica/plans.h"
#include "replica/transfer.h"

#define DIAL_LIMIT_NS NS_PER_SECOND
#define LEAST_DIAL_PAUSE_NS (2 * NS_PER_MS)
#define MOST_DIAL_PAUSE_NS (200 * NS_PER_MS)
// After a partition, a new connection is quicker than TCP's next retransmission.
#define SILENCE_LIMIT_NS (2 * NS_PER_SECOND)
#define QUERY_AGAIN_NS NS_PER_MS
#define CLAIM_AGAIN_NS (20 * NS_PER_MS)
#define BUFFERS_AGAIN_NS NS_PER_MS
// A PING queues behind this much at most.
#define UNSENT_LIMIT ((size_t)256 << 10)

void shard_hold(struct shard *shard)
{
    stores_hold(shard->role.core, core_home(shard->role.core));
    shard->now_ns = shard->role.core->now_ns;
}

static void tend_by(struct feed *feed, uint64_t time_ns)
{
    feed->shard->tend_ns = MIN(feed->shard->tend_ns, time_ns);
}

// The stream or the dial has gone.
static void note_disconnection(struct feed *feed)
{
    feed->stream = NULL;
    feed->is_dialling = false;
    byte_queue_clear(&feed->message);
    feed->dial_ns = feed->shard->role.core->now_ns + feed->dial_pause_ns;
    feed->dial_pause_ns =
        MIN(MAX(2 * feed->dial_pause_ns, LEAST_DIAL_PAUSE_NS), MOST_DIAL_PAUSE_NS);
    tend_by(feed, feed->dial_ns);
}

static void disconnect(struct feed *feed)
{
    struct transport *transport = feed->shard->role.core->transport;
    if (feed->is_dialling)
        dial_cancel(&feed->dial);
    if (feed->stream != NULL)
        transport->ops->abort(transport, feed->stream);
    note_disconnection(feed);
}

static bool take_progress(struct feed *feed, uint64_t applied)
{
    if (applied < feed->applied || applied > feed->sent)
        return false;
    feed->applied = applied;
    return true;
}

static bool take_status(struct feed *feed, struct bytes message)
{
    struct shard *shard = feed->shard;
    struct status status;
    memcpy(&status, message.data, sizeof(status));
    if (feed->pinged_ns == 0 || status.asked_ns != feed->pinged_ns ||
        !take_progress(feed, status.applied))
        return false;
    feed->pinged_ns = feed->dial_pause_ns = 0;

    shard_hold(shard);
    feed->max_request = status.max_request;
    bool is_answered = status.applied >= feed->status_due;
    if (is_answered)
        feed->status_due = 0;
    // Replies must be failed before the acknowledgement lets them go.
    const uint16_t *entries = (const uint16_t *)(message.data + sizeof(status));
    for (size_t i = 0; i < (message.length - sizeof(status)) / sizeof(*entries); i++) {
        unsigned number = entries[i] % SLOT_COUNT;
        enum slot_verdict verdict = entries[i] / SLOT_COUNT;
        struct slot_state *slot = &shard->replica->slots[number];
        if (!slot_set_has(&feed->slots, number))
            continue;
        if (leading_hear(feed, slot, verdict, &status))
            plans_succeed(shard, slot);
        if (verdict == VERDICT_BUSY) {
            feed->status_due = MAX(feed->status_due, status.applied);
            is_answered = false;
        }
    }
    feed->next_query_ns = is_answered ? 0 : shard->now_ns + QUERY_AGAIN_NS;
    stores_release(shard->role.core);
    return true;
}

static bool take_tail(struct feed *feed, struct bytes message)
{
    struct record_header header;
    memcpy(&header, message.data, sizeof(header));
    struct bytes payload = bytes_after(message, sizeof(header));
    if (!record_is_sound(&header) || header.type != RECORD_TAIL || header.length != payload.length)
        return false;
    shard_hold(feed->shard);
    if (slot_set_has(&feed->slots, header.slot))
        leading_catch_up(feed, &header, payload);
    stores_release(feed->shard->role.core);
    return true;
}

static bool take_frame(struct feed *feed)
{
    struct bytes message = {feed->shard->message, feed->message.length};
    struct byte_cursor cursor = byte_queue_seek(&feed->message, 0);
    byte_cursor_copy(&cursor, feed->shard->message, message.length);
    byte_queue_clear(&feed->message);
    switch (feed->reader.header.type) {
    case FRAME_ACK:
        return take_progress(feed, load_u64(message.data));
    case FRAME_STATUS:
        return take_status(feed, message);
    case FRAME_TAIL:
        return take_tail(feed, message);
    case FRAME_DOUBT:
        feed->is_ping_due = true;
        return true;
    case FRAME_UNKNOWN:
        feed->must_restart = true;
        return false;
    default:
        return false;
    }
}

static void receive(struct feed *feed, struct bytes bytes)
{
    struct core *core = feed->shard->role.core;
    counter_set(&feed->heard_ns, core->now_ns);
    shard_stir(feed->shard);
    while (bytes.length > 0) {
        struct bytes piece;
        enum frame_status status = frame_read(&feed->reader, &bytes, &piece);
        if (status == FRAME_MALFORMED || !buffers_append(core, &feed->message, piece) ||
            (status == FRAME_WHOLE && !take_frame(feed))) {
            disconnect(feed);
            break;
        }
    }
    stores_release(core);
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    (void)handler;
    receive(stream->owner, bytes);
}

static void on_drained(struct stream_handler *handler, struct stream *stream)
{
    (void)stream;
    shard_stir(CONTAINER_OF(handler, struct shard, feed_handler));
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    (void)handler;
    disconnect(stream->owner);
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    (void)handler;
    (void)error;
    note_disconnection(stream->owner);
}

static void on_dialled(struct dial *dial, enum dial_outcome outcome, struct bytes rest)
{
    struct feed *feed = CONTAINER_OF(dial, struct feed, dial);
    struct shard *shard = feed->shard;
    if (outcome != DIAL_OPEN) {
        note_disconnection(feed);
        return;
    }
    feed->is_dialling = false;
    feed->stream = dial->stream;
    feed->stream->handler = &shard->feed_handler;
    feed->stream->owner = feed;
    feed->reader = (struct frame_reader){0};
    feed->sent = feed->applied;
    feed->pinged_ns = 0;
    feed->is_ping_due = true;
    counter_add(&shard->statistics.repl_connections, 1);

    struct hello hello = {FRAME_VERSION, shard->index, feed->log_number, feed->sent};
    if (frame_write(&feed->stream->out, FRAME_HELLO, BYTES_OF(hello)))
        receive(feed, rest);
    else
        disconnect(feed);
}

static void keep_dialling(struct feed *feed)
{
    struct shard *shard = feed->shard;
    struct core *core = shard->role.core;
    if (feed->is_dialling && shard->now_ns >= feed->dial_ns)
        disconnect(feed);
    if (!feed->is_dialling && shard->now_ns >= feed->dial_ns) {
        feed->message.pool = &core->buffers.pool;
        feed->dial = (struct dial){.membership = shard->replica->membership,
                                   .transport = core->transport,
                                   .pool = &core->buffers.pool,
                                   .done = on_dialled,
                                   .purpose = {.kind = PEER_REPLICA, .channel = shard->index}};
        feed->dial_ns = shard->now_ns + DIAL_LIMIT_NS;
        feed->is_dialling = dial_start(&feed->dial, &feed->member);
        if (!feed->is_dialling)
            note_disconnection(feed);
    }
    tend_by(feed, feed->dial_ns);
}

static void send_log(struct feed *feed)
{
    struct byte_queue *out = &feed->stream->out;
    while (feed->sent < feed_end(feed) && out->length < UNSENT_LIMIT) {
        size_t length = MIN(feed_end(feed) - feed->sent, FRAME_MAX_LENGTH);
        buffers_fill(feed->shard->role.core, length);
        struct byte_cursor cursor = byte_queue_seek(&feed->log, feed->sent - feed->acknowledged);
        if (!frame_write_from(out, FRAME_DATA, &cursor, length)) {
            tend_by(feed, feed->shard->now_ns + BUFFERS_AGAIN_NS);
            break;
        }
        feed->sent += length;
        counter_add(&feed->shard->statistics.repl_sent_bytes, length);
    }
    feed->stream->wants_drained = feed->sent < feed_end(feed);
}

static void ping(struct feed *feed)
{
    struct shard *shard = feed->shard;
    if (feed->pinged_ns != 0)
        return;
    if (!feed->is_ping_due) {
        if (feed->status_due == 0 || feed->sent < feed->status_due)
            return;
        if (shard->now_ns < feed->next_query_ns) {
            tend_by(feed, feed->next_query_ns);
            return;
        }
    }
    struct ping head = {MAX(shard->now_ns, 1)};
    uint16_t *end = mempcpy(shard->message, &head, sizeof(head));
    FOR_EACH_SLOT(number, shard, &feed->slots)
    *end++ = number;
    struct bytes message = {shard->message, (char *)end - shard->message};
    buffers_fill(shard->role.core, message.length);
    if (frame_write(&feed->stream->out, FRAME_PING, message)) {
        feed->pinged_ns = head.asked_ns;
        feed->is_ping_due = false;
    }
}

static void lose_followers(struct feed *feed, bool awaited_too)
{
    struct shard *shard = feed->shard;
    FOR_EACH_SLOT(number, shard, &feed->slots)
    {
        struct slot_state *slot = &shard->replica->slots[number];
        struct follower *follower = follower_on(slot, feed);
        if (awaited_too || (follower->holds_data && !follower->is_awaited))
            follower_lose(shard, slot, follower);
    }
}

static void restart(struct feed *feed)
{
    transfer_cancel(feed);
    lose_followers(feed, true);
    disconnect(feed);
    log_renew(feed);
    feed->must_restart = false;
}

static void close_feed(struct feed *feed)
{
    restart(feed);
    counter_set(&feed->incarnation, 0);
    feed->shard->feeds_in_use &= ~feed_bit(feed_index(feed));
}

static void tick(struct feed *feed)
{
    uint64_t now_ns = feed->shard->now_ns;
    uint64_t heard_ns = counter_read(&feed->heard_ns);
    feed->is_ping_due = true;
    if (feed->stream != NULL && feed->pinged_ns != 0 &&
        now_ns > MAX(feed->pinged_ns, heard_ns) + SILENCE_LIMIT_NS)
        disconnect(feed);
    // A learner that has fallen silent must not make writes wait. It starts again later.
    if (feed->log.length >= LOG_LIMIT && now_ns > heard_ns + LEASE_NS)
        lose_followers(feed, false);
}

static bool tend(struct feed *feed)
{
    struct shard *shard = feed->shard;
    uint64_t moved = feed->acknowledged + feed->sent;
    log_close_batch(feed);
    log_acknowledge(feed, feed->applied);
    if (feed->stream == NULL) {
        keep_dialling(feed);
        return false;
    }
    if (feed->has_unclaimed && counter_read(&feed->heard_ns) + LEASE_NS > shard->now_ns) {
        if (shard->now_ns >= feed->next_claim_ns) {
            feed->next_claim_ns = shard->now_ns + CLAIM_AGAIN_NS;
            leading_claim_again(feed);
        }
        tend_by(feed, feed->next_claim_ns);
    }
    size_t length_before = feed->stream->out.length;
    send_log(feed);
    ping(feed);
    if (feed->stream->out.length > length_before)
        shard->role.core->transport->ops->send(shard->role.core->transport, feed->stream);
    return feed->acknowledged + feed->sent != moved;
}

bool feeds_tend(struct shard *shard, bool is_tick)
{
    bool has_moved = false;
    FOR_EACH_FEED(index, shard->feeds_in_use)
    {
        struct feed *feed = &shard->feeds[index];
        if (feed->slot_count == 0) {
            close_feed(feed);
            continue;
        }
        if (feed->must_restart)
            restart(feed);
        if (is_tick)
            tick(feed);
        has_moved |= tend(feed);
    }
    return has_moved;
}

void feeds_init(struct shard *shard)
{
    shard->feed_handler = (struct stream_handler){
        .received = on_received, .drained = on_drained, .ended = on_ended, .failed = on_failed};
    for (struct feed *feed = shard->feeds; feed < shard->feeds + SHARD_MAX_FEEDS; feed++) {
        feed->shard = shard;
        feed->oldest_stamp = NEVER;
    }
}

void feeds_stop(struct shard *shard)
{
    for (struct feed *feed = shard->feeds; feed < shard->feeds + SHARD_MAX_FEEDS; feed++)
        disconnect(feed);
}
