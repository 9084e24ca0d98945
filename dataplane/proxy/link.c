#include "proxy/link.h"

#include "engine/handover.h"
#include "peer/words.h"

#define REDIAL_NS (20 * NS_PER_MS)
#define DIAL_LIMIT_NS (2 * NS_PER_SECOND)
#define IDLE_LIMIT_NS (60 * NS_PER_SECOND)
#define PRIVATE_IDLE_LIMIT_NS (2 * NS_PER_SECOND)
// A node that was drained still answers what was on its way. A dead one has been silent for longer
// than this by the time that the map drops it.
#define DROPPED_SILENCE_NS (250 * NS_PER_MS)

static void list(struct proxy_core *self, struct link *link)
{
    struct link **bucket = link_bucket(self, link->member, &link->lane);
    link->next = *bucket;
    *bucket = link;
}

static void unlist(struct proxy_core *self, struct link *link)
{
    struct link **at = link_bucket(self, link->member, &link->lane);
    while (*at != link)
        at = &(*at)->next;
    *at = link->next;
}

static uint64_t slot_bits(const struct job *job)
{
    return job->slot == SLOT_MANY ? UINT64_MAX : UINT64_C(1) << job->slot % 64;
}

// Goes from the last job to the first. A read is not asked again if it might then see a write that
// its client sent after it.
static void recover_jobs(struct proxy_core *self, struct link *link)
{
    struct job *reversed = NULL;
    for (struct job *job; (job = link->first) != NULL; reversed = job) {
        link->first = job->next_sent;
        job->next_sent = reversed;
    }
    link->count = 0;
    uint64_t failure = ++self->last_stamp;
    for (struct job *job; (job = reversed) != NULL;) {
        reversed = job->next_sent;
        struct caller *caller = job->caller;
        if (caller == NULL) {
            job_free(self, job);
            continue;
        }
        if (caller->failure != failure)
            caller->written_slots = 0;
        caller->failure = failure;
        if (job->writes) {
            caller->written_slots |= slot_bits(job);
            job_fail(self, job, JOB_UNCERTAIN, &link->node, link->trouble);
        } else if (caller->written_slots & slot_bits(job) ||
                   (link->member != MEMBER_NONE &&
                    self->role.core->now_ns >= job_deadline_ns(self, job))) {
            job_fail(self, job, JOB_NOT_RUN, &link->node, link->trouble);
        } else {
            job_return(self, job);
        }
    }
}

void link_fail(struct proxy_core *self, struct link *link, const char *trouble)
{
    struct transport *transport = self->role.core->transport;
    if (link->state == LINK_DIALING)
        dial_cancel(&link->dial);
    else if (link->stream != NULL)
        transport->ops->abort(transport, link->stream);
    link->stream = NULL;
    link->state = LINK_DOWN;
    link->trouble = trouble;
    link->resets++;
    byte_queue_clear(&link->partial);
    recover_jobs(self, link);
}

static void destroy(struct proxy_core *self, struct link *link, const char *trouble)
{
    link_fail(self, link, trouble);
    unlist(self, link);
    link->state = LINK_FREE;
    link->next = self->free_links;
    self->free_links = link;
}

static struct link *link_of(struct stream_handler *handler)
{
    return CONTAINER_OF(handler, struct link, handler);
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    (void)stream;
    struct link *link = link_of(handler);
    link->self->receive(link->self, link, bytes);
    stores_release(link->self->role.core);
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    (void)stream;
    struct link *link = link_of(handler);
    link_fail(link->self, link, "closed the connection");
    stores_release(link->self->role.core);
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    (void)error;
    link_of(handler)->stream = NULL;
    on_ended(handler, stream);
}

static void on_dialed(struct dial *dial, enum dial_outcome outcome, struct bytes rest)
{
    (void)rest; // a node speaks only when asked
    struct link *link = CONTAINER_OF(dial, struct link, dial);
    link->active_ns = link->self->role.core->now_ns;
    if (outcome != DIAL_OPEN) {
        link->state = LINK_DOWN;
        link->trouble = dial_outcome_text(outcome);
        return;
    }
    link->stream = dial->stream;
    link->stream->handler = &link->handler;
    link->stream->owner = link;
    link->state = LINK_OPEN;
    link->ignored = link->preamble_seen = 0;
    link->saw_not_here = link->is_overflowing = false;
    link->reader = (struct reply_reader){0};
    link->self->link_is_back = true;
}

void link_revive(struct proxy_core *self, struct link *link)
{
    uint64_t now_ns = self->role.core->now_ns;
    if (link->state != LINK_DOWN || now_ns < link->active_ns + REDIAL_NS)
        return;
    link->active_ns = now_ns;
    if (dial_start(&link->dial, &link->node))
        link->state = LINK_DIALING;
    else
        link->trouble = dial_outcome_text(DIAL_UNREACHABLE);
}

static void close_longest_idle(struct proxy_core *self)
{
    struct link *oldest = NULL;
    for (struct link *link = self->links; link < self->links + self->links_ever_used; link++) {
        if (link->first == NULL && !link->is_borrowed && link->state != LINK_DIALING &&
            (oldest == NULL || link->active_ns < oldest->active_ns))
            oldest = link;
    }
    if (oldest != NULL)
        destroy(self, oldest, NULL);
}

struct link *link_create(struct proxy_core *self, uint16_t member, const struct lane *lane)
{
    struct core *core = self->role.core;
    if (self->free_links == NULL && self->links_ever_used == self->link_capacity)
        close_longest_idle(self);
    struct link *link = self->free_links;
    if (link != NULL)
        self->free_links = link->next;
    else if (self->links_ever_used < self->link_capacity)
        link = &self->links[self->links_ever_used++];
    else
        return NULL;
    *link = (struct link){
        .lane = *lane,
        .member = member,
        .state = LINK_DOWN,
        .has_unsent = link->has_unsent, // it leaves that list only at the flush
        .next_unsent = link->next_unsent,
        .partial = {.pool = &core->buffers.pool},
        .trouble = "did not answer in time",
        .self = self,
        .handler = {.received = on_received, .ended = on_ended, .failed = on_failed},
        .node = self->map->members[member],
        .dial = {.membership = self->membership,
                 .transport = core->transport,
                 .pool = &core->buffers.pool,
                 .done = on_dialed,
                 .purpose = {.kind = lane->use == LANE_SHARED ? PEER_PROXY : PEER_PROXY_BULK,
                             .protocol = lane->protocol,
                             .tenant_generation = lane->tenant_generation}},
    };
    // A tenant that is being removed has no name any more, which no node accepts.
    struct tenant_spec tenant;
    tenant_identify(&core->server->tenants, lane->tenant, &tenant);
    memcpy(link->dial.purpose.tenant, tenant.name, sizeof(tenant.name));
    list(self, link);
    return link;
}

struct link *link_borrow(struct proxy_core *self, uint16_t member, const struct lane *lane)
{
    struct link *link = link_for(self, member, lane);
    if (link != NULL) {
        unlist(self, link);
        link->is_borrowed = true;
    }
    return link;
}

void link_give_back(struct proxy_core *self, struct link *link)
{
    link->is_borrowed = false;
    list(self, link);
    if (link->first != NULL)
        link_fail(self, link, "closed the connection");
    else if (link->state == LINK_OPEN)
        link_resume(self, link);
}

void link_resume(struct proxy_core *self, struct link *link)
{
    struct transport *transport = self->role.core->transport;
    struct bytes request = BYTES(PEER_COMMAND " " PEER_RESUME "\r\n");
    if (!proxy_reserve(self, request.length)) {
        link_fail(self, link, "could not be sent to, for lack of buffers");
        return;
    }
    CHECK(byte_queue_append(&link->stream->out, request));
    transport->ops->send(transport, link->stream);
    self->link_is_back |= link->state == LINK_REFUSED;
    link->state = LINK_OPEN;
    link->ignored++;
    link->resets++;
}

void links_flush(struct proxy_core *self)
{
    struct transport *transport = self->role.core->transport;
    for (struct link *link; (link = self->unsent_links) != NULL;) {
        self->unsent_links = link->next_unsent;
        link->has_unsent = false;
        if (link->stream != NULL)
            transport->ops->send(transport, link->stream);
    }
}

static void inspect(struct proxy_core *self, struct link *link)
{
    uint64_t now_ns = self->role.core->now_ns;
    uint64_t silence_ns = now_ns - link->active_ns;
    if (link->first != NULL) {
        if (link->member == MEMBER_NONE && silence_ns >= DROPPED_SILENCE_NS)
            link_fail(self, link, "has left the cluster");
        else if (now_ns >= job_deadline_ns(self, link->first) && silence_ns >= proxy_grace_ns(self))
            link_fail(self, link, "did not answer in time");
    } else if (!link->is_borrowed &&
               (link->member == MEMBER_NONE ||
                silence_ns >=
                    (link->lane.use == LANE_PRIVATE ? PRIVATE_IDLE_LIMIT_NS : IDLE_LIMIT_NS))) {
        destroy(self, link, NULL);
    } else if (link->state == LINK_DIALING && silence_ns >= DIAL_LIMIT_NS) {
        link_fail(self, link, "did not answer in time");
    }
}

void links_sweep(struct proxy_core *self)
{
    for (struct link *link = self->links; link < self->links + self->links_ever_used; link++) {
        if (link->state != LINK_FREE)
            inspect(self, link);
    }
}

void links_remap(struct proxy_core *self)
{
    const struct cluster_map *map = self->map;
    memset(self->buckets, 0, sizeof(self->buckets));
    for (struct link *link = self->links; link < self->links + self->links_ever_used; link++) {
        if (link->state == LINK_FREE)
            continue;
        if (link->member >= map->member_count ||
            map->members[link->member].incarnation != link->node.incarnation)
            link->member = cluster_map_find(map, link->node.incarnation);
        if (link->member != MEMBER_NONE)
            link->node = map->members[link->member];
        if (!link->is_borrowed)
            list(self, link);
    }
    links_sweep(self);
}

void links_abort(struct proxy_core *self)
{
    for (struct link *link = self->links; link < self->links + self->links_ever_used; link++) {
        if (link->state != LINK_FREE)
            destroy(self, link, NULL);
    }
}
