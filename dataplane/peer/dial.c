#include "peer/dial.h"

#include "peer/words.h"
#include "resp/reply.h"

static struct dial *dial_of(struct stream_handler *handler)
{
    return CONTAINER_OF(handler, struct dial, handler);
}

void dial_cancel(struct dial *dial)
{
    dial->transport->ops->abort(dial->transport, dial->stream);
    dial->stream = NULL;
}

static void give_up(struct dial *dial, enum dial_outcome outcome)
{
    dial_cancel(dial);
    dial->done(dial, outcome, BYTES(""));
}

static void say(struct dial *dial, const char *word, const struct bytes *arguments, size_t count)
{
    struct reply writer;
    reply_open(&writer, &dial->stream->out, 2);
    reply_array(&writer, 2 + count);
    reply_text(&writer, PEER_COMMAND);
    reply_text(&writer, word);
    for (size_t i = 0; i < count; i++)
        reply_bulk(&writer, arguments[i]);
    reply_commit(&writer);
    if (writer.overflowed)
        give_up(dial, DIAL_UNREACHABLE);
    else
        dial->transport->ops->send(dial->transport, dial->stream);
}

static void on_opened(struct stream_handler *handler, struct stream *stream)
{
    (void)stream;
    struct dial *dial = dial_of(handler);
    struct opening opening = {dial->nonce, opening_sign(dial->membership, &dial->nonce)};
    say(dial, PEER_OPEN, &BYTES_OF(opening), 1);
}

static void answer(struct dial *dial, const struct reply_summary *reply)
{
    struct challenge challenge;
    if (reply_is_error(reply) && bytes_equal(reply->text, BYTES(ERROR_MAX_CLIENTS))) {
        give_up(dial, DIAL_REFUSED);
    } else if (reply->type != '$' || !message_read(&challenge, sizeof(challenge), reply->text) ||
               !signatures_match(challenge.signature,
                                 challenge_sign(dial->membership, &dial->nonce, &challenge))) {
        give_up(dial, DIAL_STRANGER);
    } else if (challenge.incarnation != dial->incarnation) {
        give_up(dial, DIAL_RESTARTED);
    } else {
        struct signature proof = purpose_sign(dial->membership, &challenge.nonce, &dial->purpose);
        dial->has_joined = true;
        say(dial, PEER_JOIN, (struct bytes[]){BYTES_OF(dial->purpose), BYTES_OF(proof)}, 2);
    }
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    (void)stream;
    struct dial *dial = dial_of(handler);
    enum reply_status status = reply_read(&dial->reader, &bytes);
    if (status == REPLY_INCOMPLETE)
        return;
    if (status == REPLY_MALFORMED)
        give_up(dial, DIAL_STRANGER);
    else if (!dial->has_joined)
        answer(dial, &dial->reader.summary);
    else if (dial->reader.summary.type != '+')
        give_up(dial, DIAL_REFUSED);
    else
        dial->done(dial, DIAL_OPEN, bytes);
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    (void)stream;
    give_up(dial_of(handler), DIAL_UNREACHABLE);
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    (void)stream;
    (void)error;
    struct dial *dial = dial_of(handler);
    dial->stream = NULL;
    dial->done(dial, DIAL_UNREACHABLE, BYTES(""));
}

bool dial_start(struct dial *dial, const struct cluster_member *member)
{
    dial->stream = dial->transport->ops->connect(dial->transport, &member->endpoint, dial);
    if (dial->stream == NULL)
        return false;
    dial->handler = (struct stream_handler){
        .opened = on_opened, .received = on_received, .ended = on_ended, .failed = on_failed};
    dial->stream->handler = &dial->handler;
    dial->stream->out = (struct byte_queue){.pool = dial->pool};
    dial->purpose.version = HANDSHAKE_VERSION;
    dial->purpose.incarnation = dial->membership->incarnation;
    dial->incarnation = member->incarnation;
    dial->has_joined = false;
    dial->reader = (struct reply_reader){0};
    randombytes_buf(&dial->nonce, sizeof(dial->nonce));
    return true;
}

const char *dial_outcome_text(enum dial_outcome outcome)
{
    static const char *const texts[] = {
        [DIAL_OPEN] = "is connected",
        [DIAL_UNREACHABLE] = "cannot be reached",
        [DIAL_STRANGER] = "does not have the same cluster secret",
        [DIAL_RESTARTED] = "has restarted",
        [DIAL_REFUSED] = "has too many connections, or does not know the tenant",
    };
    return texts[outcome];
}
