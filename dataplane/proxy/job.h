// A job's life. Nothing here frees a job that another function may be walking, or ends a client,
// except where it says so.
#pragma once

#include "engine/buffers.h"
#include "proxy/state.h"

// What an argument may add to its own length, as a bulk string.
#define ARGUMENT_OVERHEAD sizeof("$1073741824\r\n\r\n")

#define EXEC_REQUEST "*1\r\n$4\r\nEXEC\r\n"

// The codes of a proxy's own errors.
#define ERROR_NOT_RUN "TRYAGAIN"
#define ERROR_UNCERTAIN "UNCERTAIN"
#define ERROR_NO_REPLY_MEMORY "-OOM the proxy has no memory for the reply\r\n"

// Sees that `bytes` can be added to queues. It may take the core's store.
static inline bool proxy_reserve(struct proxy_core *self, size_t bytes)
{
    struct core *core = self->role.core;
    bytes += CHUNK_PAGE_SIZE;
    return LIKELY(buffer_supply_has(&core->buffers, bytes)) || buffers_fill(core, bytes);
}

void jobs_init(struct proxy_core *self);

// The lines that every job uses. It may be NULL.
static inline void job_prefetch(const struct job *job)
{
    __builtin_prefetch(job, 1);
    __builtin_prefetch((const void *)((uintptr_t)job + CACHE_LINE), 1);
}

// A waiting job, in no list. One is left.
static inline struct job *job_take(struct proxy_core *self, struct caller *caller, enum form form,
                                   bool writes)
{
    struct job *job = self->free_jobs;
    self->free_jobs = job->next;
    job_prefetch(job->next);
    self->jobs_left--;
    caller->waiting++;
    job->next = NULL;
    job->caller = caller;
    job->parent = NULL;
    job->since_ns = self->role.core->now_ns;
    job->preamble = 0;
    job->state = JOB_WAITING;
    job->form = form;
    job->outcome = JOB_ANSWERED;
    job->writes = writes;
    job->has_partly_run = false;
    job->was_refused = false;
    job->parts = NULL;
    return job;
}

// The same, as the caller's last request. Its bytes are kept next.
static inline struct job *job_add(struct proxy_core *self, struct caller *caller, enum form form,
                                  bool writes)
{
    struct job *job = job_take(self, caller, form, writes);
    job->kept_at = caller->dropped + caller->client->kept.length;
    *(caller->count++ == 0 ? &caller->first : &caller->last->next) = job;
    caller->last = job;
    return job;
}

static inline void job_free(struct proxy_core *self, struct job *job)
{
    job->next = self->free_jobs;
    self->free_jobs = job;
    self->jobs_left++;
}

// Frees a list of jobs and their parts. One that is on a link is freed when its reply comes.
void jobs_discard(struct proxy_core *self, struct job *first);

// The most that a request takes as a RESP array.
static inline size_t kept_size(const struct request *request)
{
    return request->length + (request->argc + 1) * ARGUMENT_OVERHEAD;
}

// Starts and ends the writing of a span of `kept`, for which room was reserved.
static inline void kept_open(struct caller *caller, struct reply *writer)
{
    reply_open(writer, &caller->client->kept, caller->client->session.protocol);
}

static inline struct span kept_close(struct reply *writer)
{
    reply_commit(writer);
    CHECK(!writer->overflowed);
    return span_since(writer->queue, &writer->start);
}

static inline void write_arguments(struct reply *writer, const struct bytes *argv, size_t count)
{
    for (size_t i = 0; i < count; i++)
        reply_bulk(writer, argv[i]);
}

// The job is waiting or sent. Its `reply` is set, unless the client is broken.
void job_finish(struct proxy_core *self, struct job *job);
void job_answer(struct proxy_core *self, struct job *job, struct bytes reply);
// `trouble` completes "the node ...", or is a whole clause if there is no `node`.
void job_fail(struct proxy_core *self, struct job *job, enum job_outcome outcome,
              const struct cluster_member *node, const char *trouble);
// A sent job is to be sent again.
void job_return(struct proxy_core *self, struct job *job);

// Calls `use` with the job's request, parsed and routed, and returns what it does; or false if
// there is no space to parse it. Only between rounds.
typedef bool request_user(struct proxy_core *self, struct job *job, struct request *request);
bool job_use_request(struct proxy_core *self, struct job *job, request_user *use);

uint64_t job_deadline_ns(const struct proxy_core *self, const struct job *job);
