// A core's connections to nodes. They are opened when first needed, and closed when idle.
#pragma once

#include "proxy/job.h"

#define LINK_MAX_UNSENT ((size_t)2 << 20)

static inline bool lanes_equal(const struct lane *a, const struct lane *b)
{
    return a->tenant == b->tenant && a->protocol == b->protocol && a->use == b->use &&
           a->tenant_generation == b->tenant_generation;
}

static inline struct link **link_bucket(struct proxy_core *self, uint16_t member,
                                        const struct lane *lane)
{
    unsigned hash = member + lane->tenant * 37U + lane->protocol * 331U + lane->use * 173U;
    return &self->buckets[hash % LINK_BUCKETS];
}

// NULL if every link is busy.
struct link *link_create(struct proxy_core *self, uint16_t member, const struct lane *lane);

// The same, unless there is one. It may not be open.
static inline struct link *link_for(struct proxy_core *self, uint16_t member,
                                    const struct lane *lane)
{
    for (struct link *link = *link_bucket(self, member, lane); link != NULL; link = link->next) {
        if (LIKELY(link->member == member && lanes_equal(&link->lane, lane)))
            return link;
    }
    return link_create(self, member, lane);
}

// Dials, if the link is down and was not tried just now.
void link_revive(struct proxy_core *self, struct link *link);

// A link for one client alone, until it gives it back. NULL as above.
struct link *link_borrow(struct proxy_core *self, uint16_t member, const struct lane *lane);
void link_give_back(struct proxy_core *self, struct link *link);

// A slow node must not take all jobs or buffers, as it would with clients that give up and return.
static inline bool link_is_full(const struct proxy_core *self, const struct link *link)
{
    return link->stream->out.length >= LINK_MAX_UNSENT || link->count >= self->job_capacity / 4;
}

// Sends a waiting job. False if the link is not open or is full, or buffers are short.
static inline bool link_send(struct proxy_core *self, struct link *link, struct job *job)
{
    if (UNLIKELY(link->state != LINK_OPEN || link_is_full(self, link) ||
                 !proxy_reserve(self, job->request.length)))
        return false;
    span_append(&job->request, &link->stream->out);
    if (link->first == NULL) {
        link->first = job;
        link->active_ns = self->role.core->now_ns;
    } else {
        link->last->next_sent = job;
    }
    link->last = job;
    link->count++;
    job->next_sent = NULL;
    job->state = JOB_SENT;
    job->was_refused = false;
    job->caller->waiting--;
    job->caller->in_flight++;
    if (!link->has_unsent) {
        link->has_unsent = true;
        link->next_unsent = self->unsent_links;
        self->unsent_links = link;
    }
    return true;
}

// Has a link whose jobs have all been answered take requests again, with no watches.
void link_resume(struct proxy_core *self, struct link *link);
// Closes the stream. Jobs that can safely be sent again wait for that, and the rest fail.
void link_fail(struct proxy_core *self, struct link *link, const char *trouble);

// Tells the transport of what was sent.
void links_flush(struct proxy_core *self);
// Fails the links that are late, and closes the idle.
void links_sweep(struct proxy_core *self);
// Follows a new map.
void links_remap(struct proxy_core *self);
void links_abort(struct proxy_core *self);
