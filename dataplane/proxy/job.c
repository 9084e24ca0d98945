#include "proxy/job.h"

#include <stdio.h>
#include <sys/param.h>

#include "engine/handover.h"

void jobs_init(struct proxy_core *self)
{
    for (size_t i = self->job_capacity; i-- > 0;)
        job_free(self, &self->jobs[i]);
}

void jobs_discard(struct proxy_core *self, struct job *first)
{
    for (struct job *job = first, *next; job != NULL; job = next) {
        next = job->next;
        if (job->parts != NULL) {
            struct job *last = job->parts;
            while (last->next != NULL)
                last = last->next;
            last->next = next;
            next = job->parts;
        }
        job->caller->waiting -= job->state == JOB_WAITING;
        job->caller->in_flight -= job->state == JOB_SENT;
        job->caller = NULL;
        if (job->state != JOB_SENT)
            job_free(self, job);
    }
}

void job_finish(struct proxy_core *self, struct job *job)
{
    struct caller *caller = job->caller;
    caller->waiting -= job->state == JOB_WAITING;
    caller->in_flight -= job->state == JOB_SENT;
    caller_touch(self, caller);
    do
        job->state = JOB_DONE;
    while ((job = job->parent) != NULL && --job->parts_left == 0);
}

void job_answer(struct proxy_core *self, struct job *job, struct bytes reply)
{
    struct client *client = job->caller->client;
    struct byte_mark start = byte_queue_mark(&client->kept);
    client->broken |=
        !proxy_reserve(self, reply.length) || !byte_queue_append(&client->kept, reply);
    job->reply = span_since(&client->kept, &start);
    job_finish(self, job);
}

void job_fail(struct proxy_core *self, struct job *job, enum job_outcome outcome,
              const struct cluster_member *node, const char *trouble)
{
    char text[REPLY_MAX_ROOM];
    job->outcome = outcome = job->has_partly_run ? JOB_UNCERTAIN : outcome;
    size_t length = snprintf(text, sizeof(text), "-%s %s%s%s%s; the command %s\r\n",
                             outcome == JOB_NOT_RUN ? ERROR_NOT_RUN : ERROR_UNCERTAIN,
                             node ? "node " : "", node ? node->name : "", node ? " " : "", trouble,
                             outcome == JOB_NOT_RUN ? "had no effect" : "may have run");
    PROXY_COUNT(self, failed_forwards, 1);
    job_answer(self, job, (struct bytes){text, length});
}

void job_return(struct proxy_core *self, struct job *job)
{
    job->state = JOB_WAITING;
    job->caller->in_flight--;
    job->caller->waiting++;
    caller_touch(self, job->caller);
    PROXY_COUNT(self, retried_forwards, 1);
}

static bool use_request_in(struct proxy_core *self, struct job *job, request_user *use,
                           struct request_space space)
{
    struct span text = job->request;
    struct parsed_request parsed;
    char error[REQUEST_ERROR_SIZE];
    if (text.length > request_space_left(&space))
        return false;
    space.back -= text.length;
    span_copy(&text, space.back, text.length);
    // Of a transaction, only its last command.
    struct bytes bytes =
        job->preamble > 0 ? BYTES(EXEC_REQUEST) : (struct bytes){space.back, job->request.length};
    if (request_parse(bytes, true, &space, &parsed, error) != REQUEST_READY)
        return false;
    struct request request = {.argv = parsed.argv,
                              .argc = parsed.argc,
                              .length = parsed.length,
                              .session = &job->caller->client->session};
    route_request(self->role.core->server, parsed.argv, parsed.argc, &request.route);
    return use(self, job, &request);
}

bool job_use_request(struct proxy_core *self, struct job *job, request_user *use)
{
    struct core *core = self->role.core;
    // The shortest argument takes 6 bytes as text, and 16 more when parsed.
    if (job->request.length <= ROUND_SPACE_SIZE / 4)
        return use_request_in(self, job, use, space_at(core->round_space, ROUND_SPACE_SIZE));
    stores_release(core);
    lock_take(&core->engine->staging_lock);
    bool result = use_request_in(self, job, use, core->engine->staging);
    stores_release(core);
    lock_release(&core->engine->staging_lock);
    return result;
}

uint64_t job_deadline_ns(const struct proxy_core *self, const struct job *job)
{
    return MAX(job->since_ns, job->caller ? job->caller->excused_ns : 0) + proxy_timeout_ns(self);
}
