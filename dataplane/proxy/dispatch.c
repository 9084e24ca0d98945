#include "proxy/dispatch.h"

#include <sys/param.h>

#include "engine/client.h"
#include "peer/words.h"
#include "proxy/link.h"
#include "proxy/split.h"
#include "proxy/transaction.h"

// Powers of two, so that clients retry at the same moments, and leave the links open in between.
#define LEAST_PAUSE_NS (UINT64_C(1) << 19)
#define MOST_PAUSE_NS (UINT64_C(1) << 25)

struct pass {
    uint64_t number;
    bool is_due;   // for refused jobs too
    bool is_stuck; // a job could not even be routed, so all later ones wait
};

// In order, with each job before its parts. NULL after the last.
static struct job *job_after(struct job *job)
{
    if (job->state == JOB_SPLIT)
        return job->parts;
    while (job->next == NULL && job->parent != NULL)
        job = job->parent;
    return job->next;
}

static uint16_t member_for(const struct proxy_core *self, const struct job *job)
{
    return LIKELY(job->slot != SLOT_MANY) ? self->primaries[job->slot] : job->member;
}

static enum lane_use use_for(const struct caller *caller)
{
    return caller->reply_size > PEER_LONG_REPLY ? LANE_BULK : LANE_SHARED;
}

// None of its jobs is in flight.
static void choose_lane(const struct proxy_core *self, struct caller *caller)
{
    const struct session *session = &caller->client->session;
    caller->layout = self->layout;
    caller->lane.tenant = session->tenant;
    caller->lane.tenant_generation =
        self->role.core->server->tenants.all[session->tenant].spec.generation;
    caller->lane.protocol = session->protocol;
    caller->lane.use = use_for(caller);
}

ALWAYS_INLINE bool send_at_once(struct proxy_core *self, struct job *job)
{
    uint16_t member = member_for(self, job);
    struct link *link = member == MEMBER_NONE ? NULL : link_for(self, member, &job->caller->lane);
    return link != NULL && link_send(self, link, job);
}

void dispatch_new(struct proxy_core *self, struct job *job)
{
    struct caller *caller = job->caller;
    if (caller->in_flight == 0)
        choose_lane(self, caller);
    // A long request is sent after the round, when its copy in the client's input has gone.
    if (LIKELY(caller->layout == self->layout && caller->lane.use == use_for(caller) &&
               caller->reply_size <= CALLER_WINDOW_BYTES && !caller->is_exclusive)) {
        if (LIKELY(job->state == JOB_WAITING)) {
            if (LIKELY(caller->waiting == 1 && send_at_once(self, job)))
                return;
        } else if (caller->waiting == job->parts_left) {
            for (job = job->parts; job != NULL && send_at_once(self, job);)
                job = job->next;
        }
    }
    if (caller->waiting > 0)
        caller_touch(self, caller);
}

static bool is_held_back(const struct proxy_core *self, const struct pass *pass,
                         const struct link *link, const struct job *job)
{
    if (link->stuck_pass != pass->number)
        return false;
    return job->slot == SLOT_MANY || link->all_stuck_pass == pass->number ||
           self->stuck_slots[job->slot / 64] >> job->slot % 64 & 1;
}

static void hold_back(struct proxy_core *self, const struct pass *pass, struct link *link,
                      const struct job *job)
{
    link->stuck_pass = pass->number;
    if (job->slot == SLOT_MANY)
        link->all_stuck_pass = pass->number;
    else
        self->stuck_slots[job->slot / 64] |= UINT64_C(1) << job->slot % 64;
}

static bool is_late(const struct proxy_core *self, const struct job *job)
{
    return self->role.core->now_ns >= job_deadline_ns(self, job);
}

static void offer_to(struct proxy_core *self, struct pass *pass, struct job *job, struct link *link)
{
    bool may_go = !job->was_refused || (pass->is_due && !is_late(self, job));
    if (may_go && !is_held_back(self, pass, link, job) && link_send(self, link, job))
        return;
    link_revive(self, link);
    if (!is_late(self, job))
        hold_back(self, pass, link, job);
    else if (may_go && link->state == LINK_OPEN && !is_held_back(self, pass, link, job))
        job_fail(self, job, JOB_NOT_RUN, &link->node, "has too many requests waiting");
    else
        job_fail(self, job, JOB_NOT_RUN, &link->node, link->trouble);
}

static void offer(struct proxy_core *self, struct pass *pass, struct job *job)
{
    const char *trouble = "the proxy is short of memory";
    if (!pass->is_stuck &&
        (job->slot != SLOT_MANY || job->layout == self->layout || split_again(self, job))) {
        if (job->state != JOB_WAITING ||
            (job->form == FORM_WATCHED_EXEC && watch_abort_if_broken(self, job)))
            return;
        uint16_t member = member_for(self, job);
        bool is_private = job->form == FORM_WATCH || job->form == FORM_WATCHED_EXEC;
        struct link *link = member == MEMBER_NONE ? NULL
                            : is_private          ? watch_link(self, job->caller, member)
                                                  : link_for(self, member, &job->caller->lane);
        if (link != NULL) {
            offer_to(self, pass, job, link);
            return;
        }
        trouble = member == MEMBER_NONE ? "no node holds the slot"
                                        : "the proxy has too many connections to nodes";
    }
    if (is_late(self, job))
        job_fail(self, job, JOB_NOT_RUN, NULL, trouble);
    else
        pass->is_stuck |= job->slot == SLOT_MANY || self->primaries[job->slot] != MEMBER_NONE;
}

static void make_pass(struct proxy_core *self, struct caller *caller)
{
    struct core *core = self->role.core;
    struct pass pass = {.number = ++self->last_stamp, .is_due = core->now_ns >= caller->retry_ns};
    memset(self->stuck_slots, 0, sizeof(self->stuck_slots));
    choose_lane(self, caller);
    struct job *job = caller->first;
    if (form_covers_cluster(job->form) && job->layout != self->layout)
        split_withdraw(self, job);
    for (size_t sent = 0; job != NULL; job = job_after(job)) {
        if (job->parent == NULL) {
            // The parts of one request go together.
            if (client_is_backed_up(core, caller->client) ||
                (sent > 0 && sent * caller->reply_size >= CALLER_WINDOW_BYTES)) {
                caller->excused_ns = core->now_ns;
                return;
            }
            sent = MIN(sent, caller->in_flight) + (job->state != JOB_DONE);
        }
        if (job->state == JOB_WAITING)
            offer(self, &pass, job);
    }
}

// The longer that retries get nowhere, the further apart they are.
static uint64_t next_retry_ns(struct caller *caller, uint64_t now_ns)
{
    if (caller->stalled_ns == 0)
        caller->stalled_ns = now_ns;
    uint64_t pause_ns = LEAST_PAUSE_NS;
    while (pause_ns < MOST_PAUSE_NS && pause_ns * 8 < now_ns - caller->stalled_ns)
        pause_ns *= 2;
    return roundup(now_ns + 1, pause_ns);
}

// Jobs whose time went in waiting for another node get a little of their own.
static void excuse_blocked(const struct proxy_core *self, struct caller *caller, uint64_t now_ns)
{
    uint64_t grace_ns = proxy_grace_ns(self);
    if (caller->blocked_ns != 0 && now_ns - caller->blocked_ns >= grace_ns)
        caller->excused_ns =
            MAX(caller->excused_ns, now_ns - MIN(now_ns, proxy_timeout_ns(self) - grace_ns));
    caller->blocked_ns = 0;
}

void dispatch_waiting(struct proxy_core *self, struct caller *caller)
{
    uint64_t now_ns = self->role.core->now_ns;
    if (caller->waiting == 0) {
        caller->blocked_ns = 0;
    } else if (caller->in_flight == 0) {
        excuse_blocked(self, caller, now_ns);
        make_pass(self, caller);
        if (now_ns >= caller->retry_ns)
            caller->retry_ns = next_retry_ns(caller, now_ns);
    }
    if (caller->waiting > 0 && caller->in_flight > 0 && caller->blocked_ns == 0)
        caller->blocked_ns = now_ns;
    // A reply touches a caller that has jobs in flight.
    bool is_listed = caller->waiting > 0 && caller->in_flight == 0;
    if (is_listed && !caller->is_listed)
        TAILQ_INSERT_TAIL(&self->retrying, caller, retrying);
    else if (!is_listed && caller->is_listed)
        TAILQ_REMOVE(&self->retrying, caller, retrying);
    caller->is_listed = is_listed;
    if (is_listed)
        self->next_retry_ns = MIN(self->next_retry_ns, caller->retry_ns);
}

void dispatch_tick(struct proxy_core *self, bool change)
{
    uint64_t now_ns = self->role.core->now_ns;
    struct caller *caller;
    self->next_retry_ns = UINT64_MAX;
    TAILQ_FOREACH (caller, &self->retrying, retrying) {
        if (change)
            caller->retry_ns = caller->stalled_ns = 0;
        if (self->link_is_back || now_ns >= caller->retry_ns)
            caller_touch(self, caller);
        else
            self->next_retry_ns = MIN(self->next_retry_ns, caller->retry_ns);
    }
    self->link_is_back = false;
}
