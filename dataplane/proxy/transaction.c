#include "proxy/transaction.h"

#include <stdio.h>

#include "commands/queueing.h"
#include "peer/words.h"
#include "proxy/link.h"
#include "proxy/split.h"

void transaction_note(struct caller *caller, const struct request *request, enum form form)
{
    struct queued *queued = &caller->queued;
    const struct command *command = request->route.command;
    struct key_layout keys = command_keys(command, request->argv, request->argc);
    queued->size += kept_size(request);
    queued->writes |= (command->flags & COMMAND_WRITE) != 0;
    if (form_covers_cluster(form)) {
        queued->has_keys = queued->crosses_slots = true;
    } else if (keys.count > 0) {
        uint16_t slot = slot_of_keys(request->argv, &keys);
        queued->crosses_slots |= slot == SLOT_MANY || (queued->has_keys && slot != queued->slot);
        queued->has_keys = true;
        queued->slot = slot;
    } else if (form == FORM_LOCAL) {
        queued->local = command;
    }
}

bool transaction_needs_node(const struct caller *caller)
{
    const struct session *session = &caller->client->session;
    return session->in_transaction && !session->transaction.has_failed &&
           (caller->queued.has_keys || caller->watch.is_active);
}

bool transaction_find_refusal(const struct caller *caller, char *text, size_t size)
{
    const struct queued *queued = &caller->queued;
    if (queued->crosses_slots ||
        (queued->has_keys && caller->watch.is_active && queued->slot != caller->watch.slot))
        snprintf(text, size, ERROR_CROSS_SLOT);
    else if (queued->local != NULL)
        snprintf(text, size,
                 "EXECABORT Transaction discarded because of: '%s' runs on the proxy, so it "
                 "cannot be in a transaction that has keys",
                 queued->local->name);
    else
        return false;
    return true;
}

struct job *transaction_take_job(struct proxy_core *self, struct caller *caller)
{
    struct session *session = &caller->client->session;
    struct watch *watch = &caller->watch;
    struct job *job = job_add(self, caller, watch->is_active ? FORM_WATCHED_EXEC : FORM_SLOT,
                              caller->queued.writes);
    job->slot = watch->is_active ? watch->slot : caller->queued.slot;
    job->preamble = 1 + session->transaction.count;
    watch->is_ending = watch->is_active;

    struct reply writer;
    kept_open(caller, &writer);
    reply_raw(&writer, BYTES("*1\r\n$5\r\nMULTI\r\n"));
    transaction_write(&session->transaction, &writer);
    reply_raw(&writer, BYTES(EXEC_REQUEST));
    job->request = kept_close(&writer);
    transaction_reset(self->role.core->server, session);
    return job;
}

static struct lane private_lane(const struct caller *caller)
{
    struct lane lane = caller->lane;
    lane.use = LANE_PRIVATE;
    return lane;
}

static bool has_right_link(const struct proxy_core *self, const struct caller *caller)
{
    const struct watch *watch = &caller->watch;
    struct lane lane = private_lane(caller);
    return watch->link != NULL && watch->link->member == self->primaries[watch->slot] &&
           lanes_equal(&watch->link->lane, &lane);
}

// A slot that has changed may have been on another node meanwhile.
static void check_watches(const struct proxy_core *self, struct caller *caller)
{
    struct watch *watch = &caller->watch;
    watch->is_broken |= watch->is_confirmed &&
                        (!has_right_link(self, caller) || watch->link->resets != watch->resets ||
                         self->map->slots[watch->slot].epoch != watch->epoch);
}

struct link *watch_link(struct proxy_core *self, struct caller *caller, uint16_t member)
{
    struct watch *watch = &caller->watch;
    check_watches(self, caller);
    if (!has_right_link(self, caller)) {
        struct lane lane = private_lane(caller);
        if (watch->link != NULL)
            link_give_back(self, watch->link);
        watch->link = link_borrow(self, member, &lane);
    }
    if (watch->link != NULL)
        watch->resets = watch->link->resets;
    watch->epoch = self->map->slots[watch->slot].epoch;
    return watch->link;
}

bool watch_abort_if_broken(struct proxy_core *self, struct job *exec)
{
    struct caller *caller = exec->caller;
    check_watches(self, caller);
    if (!caller->watch.is_broken)
        return false;
    job_answer(self, exec, caller->lane.protocol == 3 ? BYTES("_\r\n") : BYTES("*-1\r\n"));
    return true;
}

void watch_settle(struct proxy_core *self, struct caller *caller)
{
    struct watch *watch = &caller->watch;
    // A client that ignores the error of its WATCH must not be told that its keys were unchanged.
    watch->is_broken |= watch->is_pending;
    watch->is_pending = false;
    if (watch->is_ending)
        watch_end(self, caller);
}

void watch_end(struct proxy_core *self, struct caller *caller)
{
    if (caller->watch.link != NULL)
        link_give_back(self, caller->watch.link);
    caller->watch = (struct watch){0};
}
