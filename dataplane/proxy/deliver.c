#include "proxy/deliver.h"

#include "engine/client.h"
#include "engine/observe.h"
#include "proxy/dispatch.h"
#include "proxy/merge.h"
#include "proxy/transaction.h"

static bool observe_in_full(struct proxy_core *self, struct job *job, struct request *request)
{
    observe_forwarded_request(self->role.core, request, job->reply.length, job->is_error);
    return true;
}

void caller_pop(struct proxy_core *self, struct caller *caller, uint32_t length, bool is_error)
{
    struct core *core = self->role.core;
    struct job *job = caller->first;
    caller->first = job->next;
    caller->count--;
    caller->has_replies = true;
    PROXY_COUNT(self, total_net_output_bytes, length);
    if (LIKELY(job->form != FORM_LOCAL)) {
        if (UNLIKELY(is_error))
            PROXY_COUNT(self, total_error_replies, 1);
        if (UNLIKELY(observe_forwarded(core, &caller->client->session, job->ticket, length,
                                       is_error, core->now_ns - job->since_ns))) {
            job->reply.length = length;
            job->is_error = is_error;
            job_use_request(self, job, observe_in_full);
        }
    }
    job_free(self, job);
}

void caller_deliver(struct proxy_core *self, struct caller *caller)
{
    struct client *client = caller->client;
    struct byte_queue *out = &client->stream->out;
    while (caller->count > 0 && caller->first->state == JOB_DONE && !client->broken) {
        struct job *job = caller->first;
        if (job->parts != NULL) {
            merge_parts(self, job, out);
        } else if (LIKELY(proxy_reserve(self, job->reply.length))) {
            span_append(&job->reply, out);
        } else {
            client->broken = true;
        }
        if (!client->broken)
            caller_pop(self, caller, job->reply.length, span_first(&job->reply) == '-');
    }
}

static void drop_kept(struct caller *caller)
{
    struct byte_queue *kept = &caller->client->kept;
    size_t length = caller->count > 0 ? caller->first->kept_at - caller->dropped : kept->length;
    byte_queue_drop(kept, length);
    caller->dropped += length;
}

void caller_serve(struct proxy_core *self, struct caller *caller)
{
    struct core *core = self->role.core;
    struct client *client = caller->client;
    caller_deliver(self, caller);
    if (UNLIKELY(caller->waiting > 0 || caller->is_listed) && !client->broken) {
        dispatch_waiting(self, caller);
        caller_deliver(self, caller);
    }
    TAILQ_REMOVE(&self->touched, caller, touched);
    caller->is_touched = false;
    if (caller->has_replies) {
        caller->has_replies = false;
        drop_kept(caller);
        core->transport->ops->send(core->transport, client->stream);
    }
    client->awaits = caller->count > 0;
    client->held &= caller->count > caller->resume_at;
    if (UNLIKELY(caller->is_exclusive) && caller->count == 0) {
        caller->is_exclusive = false;
        watch_settle(self, caller);
    }
    // A client that is in some line is settled after its turn.
    if (client->state == CLIENT_IDLE || client->state == CLIENT_BLOCKED || client->broken)
        client_settle(core, client, false);
}

void caller_forget(struct proxy_core *self, struct caller *caller)
{
    if (caller->count > 0)
        jobs_discard(self, caller->first);
    watch_end(self, caller);
    if (caller->is_touched)
        TAILQ_REMOVE(&self->touched, caller, touched);
    if (caller->is_listed)
        TAILQ_REMOVE(&self->retrying, caller, retrying);
    *caller = (struct caller){0};
}
