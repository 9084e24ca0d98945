#include "proxy/receive.h"

#include <sys/param.h>

#include "engine/client.h"
#include "peer/words.h"
#include "proxy/deliver.h"
#include "proxy/link.h"

#define STALL_LIMIT_MS 1000

static bool evict_stalled_client(struct core *core, const struct client *spared)
{
    struct client *largest = buffers_largest_holder(core);
    if (largest == NULL || largest == spared || largest->stream->out.length < CLIENT_OUTPUT_LIMIT ||
        core->now_ms - (int64_t)counter_read(&largest->session.active_ms) < STALL_LIMIT_MS)
        return false;
    largest->broken = true;
    client_settle(core, largest, false);
    return true;
}

// Puts a piece of the first job's reply by, until the rest comes.
static void hoard(struct proxy_core *self, struct link *link, struct bytes piece)
{
    struct caller *caller = link->first->caller;
    if (caller == NULL || link->is_overflowing)
        return;
    size_t length = link->partial.length + piece.length;
    // A long reply leaves the last buffers to short ones.
    size_t room = piece.length + (length > BUFFER_SMALL_TRANSFER ? BUFFER_BURST : 0);
    bool fits = length <= INT32_MAX;
    while (fits && !proxy_reserve(self, room))
        fits = evict_stalled_client(self->role.core, caller->client);
    if (!fits || !byte_queue_append(&link->partial, piece)) {
        byte_queue_clear(&link->partial);
        link->is_overflowing = true;
    }
}

// Adds the reply that ends with `last` to a queue. Room is reserved for a short one.
static void move_reply(struct link *link, struct bytes last, struct byte_queue *to)
{
    struct byte_queue *partial = &link->partial;
    if (partial->length > CHUNK_PAGE_CAPACITY) {
        byte_queue_prepend(partial, to);
        *to = *partial;
        *partial = (struct byte_queue){.pool = to->pool};
    } else if (partial->length > 0) {
        struct span all = span_since(partial, &(struct byte_mark){0});
        span_append(&all, to);
        byte_queue_clear(partial);
    }
    CHECK(byte_queue_append(to, last));
}

static void take_reply(struct proxy_core *self, struct link *link, struct job *job,
                       struct bytes last)
{
    struct caller *caller = job->caller;
    struct client *client = caller->client;
    uint32_t length = link->partial.length + last.length;
    if (UNLIKELY(link->is_overflowing || !proxy_reserve(self, last.length + CHUNK_PAGE_SIZE))) {
        caller->reply_size = INT32_MAX;
        job_answer(self, job,
                   job->writes ? BYTES("-OOM the command ran, but the proxy has no memory for its "
                                       "reply\r\n")
                               : BYTES(ERROR_NO_REPLY_MEMORY));
        return;
    }
    caller->reply_size = MAX(length, caller->reply_size - caller->reply_size / 4);
    caller->stalled_ns = 0;
    if (job == caller->first) {
        move_reply(link, last, &client->stream->out);
        caller->in_flight--;
        caller_pop(self, caller, length, reply_is_error(&link->reader.summary));
        caller_touch(self, caller);
        if (caller->count > 0 && caller->first->state == JOB_DONE)
            caller_deliver(self, caller);
    } else {
        struct byte_mark start = byte_queue_mark(&client->kept);
        move_reply(link, last, &client->kept);
        job->reply = span_since(&client->kept, &start);
        job_finish(self, job);
    }
}

static bool starts_with(struct bytes text, struct bytes word)
{
    return text.length >= word.length && memcmp(text.data, word.data, word.length) == 0;
}

static bool note_refusal(struct link *link)
{
    struct bytes text = link->reader.summary.text;
    if (starts_with(text, BYTES(PEER_NOT_HERE)))
        link->saw_not_here = true;
    else if (!starts_with(text, BYTES(PEER_BEHIND)))
        return false;
    link->state = LINK_REFUSED;
    link->trouble = "does not serve the slot now";
    return true;
}

static void end_job(struct proxy_core *self, struct link *link, struct bytes last, bool is_refused)
{
    struct job *job = link->first;
    link->first = job->next_sent;
    job_prefetch(link->first);
    link->count--;
    if (UNLIKELY(job->caller == NULL)) {
        job_free(self, job);
    } else if (UNLIKELY(is_refused)) {
        job->was_refused = link->saw_not_here;
        job_return(self, job);
    } else {
        if (UNLIKELY(job->form == FORM_WATCH) && !reply_is_error(&link->reader.summary)) {
            job->caller->watch.is_confirmed = true;
            job->caller->watch.is_pending = false;
        }
        take_reply(self, link, job, last);
    }
    if (UNLIKELY(link->partial.length > 0))
        byte_queue_clear(&link->partial);
    link->preamble_seen = 0;
    link->saw_not_here = link->is_overflowing = false;
}

void link_receive(struct proxy_core *self, struct link *link, struct bytes bytes)
{
    link->active_ns = self->role.core->now_ns;
    while (bytes.length > 0) {
        const char *start = bytes.data;
        enum reply_status status = reply_read(&link->reader, &bytes);
        struct bytes piece = {start, bytes.data - start};
        if (UNLIKELY(status == REPLY_MALFORMED || (link->first == NULL && link->ignored == 0))) {
            link_fail(self, link, "sent a malformed reply");
            return;
        }
        if (UNLIKELY(link->ignored > 0)) {
            link->ignored -= status == REPLY_COMPLETE;
            continue;
        }
        bool is_preamble = link->preamble_seen < link->first->preamble;
        if (status == REPLY_INCOMPLETE) {
            if (!is_preamble)
                hoard(self, link, piece);
            return;
        }
        bool is_refused = UNLIKELY(link->reader.summary.type == '-') && note_refusal(link);
        if (UNLIKELY(is_preamble))
            link->preamble_seen++;
        else
            end_job(self, link, piece, is_refused);
    }
    if (UNLIKELY(link->state == LINK_REFUSED) && link->first == NULL)
        link_resume(self, link);
}
