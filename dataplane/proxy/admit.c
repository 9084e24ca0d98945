#include "proxy/admit.h"

#include <sys/param.h>

#include "commands/access.h"
#include "commands/queueing.h"
#include "engine/observe.h"
#include "engine/round.h"
#include "peer/words.h"
#include "proxy/dispatch.h"
#include "proxy/split.h"
#include "proxy/transaction.h"

#define CALLER_MAX_REQUESTS 1024
// Until a client's replies are known.
#define FIRST_REPLY_SIZE (CALLER_WINDOW_BYTES / 64)

static const struct {
    const char *name;
    enum form form;
} named_forms[] = {
    {"mget", FORM_MGET},       {"del", FORM_COUNT},           {"mset", FORM_MSET},
    {"lfanout", FORM_COUNT},   {"lmerge", FORM_LMERGE},       {"exists", FORM_COUNT},
    {"unlink", FORM_COUNT},    {"touch", FORM_COUNT},         {"exec", FORM_EXEC},
    {"watch", FORM_WATCH},     {"unwatch", FORM_UNWATCH},     {"reset", FORM_UNWATCH},
    {"ping", FORM_HARMLESS},   {"echo", FORM_HARMLESS},       {"time", FORM_HARMLESS},
    {"select", FORM_HARMLESS}, {"scan", FORM_SCAN},           {"keys", FORM_KEYS},
    {"dbsize", FORM_DBSIZE},   {"randomkey", FORM_RANDOMKEY}, {"flushall", FORM_FLUSH},
    {"flushdb", FORM_FLUSH},
};

_Static_assert(COUNT_OF(named_forms) < FORM_ROWS, "the last row stays empty");

void admit_init(struct proxy_core *self)
{
    for (size_t i = 0; i < COUNT_OF(named_forms); i++) {
        const struct command *command =
            command_find(&self->role.core->server->commands, bytes_of_text(named_forms[i].name));
        CHECK(command != NULL);
        self->forms[i] = (struct form_row){command, named_forms[i].form};
    }
}

static enum form form_of(const struct proxy_core *self, const struct command *command)
{
    for (const struct form_row *row = self->forms; row->command != NULL; row++) {
        if (row->command == command)
            return row->form;
    }
    return command->keys.first > 0 || command->keys.count_at > 0 ? FORM_SLOT : FORM_LOCAL;
}

// The client goes on once it has no more than so many requests unanswered.
static enum step hold(struct caller *caller, uint32_t count)
{
    caller->resume_at = count;
    caller->client->held = true;
    return STEP_LATER;
}

// When jobs or buffers run low, each client has one request at a time. So those that wait on a
// slow node cannot take all.
static bool has_window(const struct proxy_core *self, const struct caller *caller)
{
    const struct core *core = self->role.core;
    return caller->count == 0 ||
           (caller->count < CALLER_MAX_REQUESTS &&
            (size_t)caller->count * caller->reply_size < CALLER_WINDOW_BYTES &&
            caller->client->kept.length < CALLER_WINDOW_BYTES &&
            self->jobs_left > self->job_capacity / 2 && !buffer_supply_is_crowded(&core->buffers));
}

// Gives the reply that was just put in the client's stream its place behind those still to come.
static void defer_reply(struct proxy_core *self, struct caller *caller, struct byte_mark start)
{
    struct client *client = caller->client;
    struct span reply = span_since(&client->stream->out, &start);
    if (reply.length == 0 || caller->count == 0)
        return;
    if (self->jobs_left > 0 && proxy_reserve(self, reply.length)) {
        struct job *job = job_add(self, caller, FORM_LOCAL, false);
        struct byte_mark kept = byte_queue_mark(&client->kept);
        span_append(&reply, &client->kept);
        job->reply = span_since(&client->kept, &kept);
        job_finish(self, job);
    } else {
        client->broken = true;
    }
    byte_queue_rewind(&client->stream->out, start);
}

static enum step run_here(struct proxy_core *self, struct caller *caller, unsigned index)
{
    struct byte_mark start = byte_queue_mark(&caller->client->stream->out);
    enum step step = round_run_request(self->role.core, caller->client, index);
    defer_reply(self, caller, start);
    return step;
}

static enum step refuse(struct proxy_core *self, struct caller *caller,
                        const struct request *request, const char *error)
{
    struct reply writer;
    proxy_reserve(self, REPLY_MAX_ERROR);
    reply_open(&writer, &caller->client->stream->out, caller->client->session.protocol);
    reply_error(&writer, "%s", error);
    reply_commit(&writer);
    caller->client->broken |= writer.overflowed;
    observe_request(self->role.core, caller->client, request, writer.start);
    defer_reply(self, caller, writer.start);
    PROXY_COUNT(self, total_error_replies, 1);
    return STEP_DONE;
}

// What to do with a request that cannot be forwarded now.
static NEVER_INLINE enum step put_off(struct proxy_core *self, struct caller *caller,
                                      const struct request *request, size_t jobs, size_t bytes)
{
    struct core *core = self->role.core;
    if (self->map == NULL)
        return refuse(self, caller, request,
                      ERROR_NOT_RUN " the proxy has no cluster map yet; the command had no effect");
    if (caller->count > 0)
        return hold(caller, 0);
    if (jobs > self->job_capacity / 2 || bytes > core->buffers.max_pages * CHUNK_PAGE_SIZE / 2)
        return refuse(self, caller, request, "OOM the request is too large for the proxy's memory");
    core->starved = true;
    return STEP_BUFFERS;
}

ALWAYS_INLINE bool can_forward(struct proxy_core *self, struct caller *caller, size_t jobs,
                               size_t bytes)
{
    // A long request also needs room on its link.
    if (UNLIKELY(bytes > BUFFER_SMALL_TRANSFER) &&
        (bytes > self->role.core->buffers.max_pages * CHUNK_PAGE_SIZE / 2 ||
         !buffers_allow(self->role.core, caller->client, bytes)))
        return false;
    return self->map != NULL && jobs <= self->jobs_left && proxy_reserve(self, bytes);
}

ALWAYS_INLINE enum step forward(struct proxy_core *self, struct job *job,
                                const struct request *request, size_t bytes)
{
    struct caller *caller = job->caller;
    struct client *client = caller->client;
    client->awaits = true;
    if (UNLIKELY(bytes > BUFFER_SMALL_TRANSFER))
        caller->reply_size = MIN(MAX(caller->reply_size, request->length), INT32_MAX);
    atomic_store_explicit(&client->session.last_command, request->route.command,
                          memory_order_relaxed);
    PROXY_COUNT(self, total_commands_processed, 1);
    job->ticket = observe_forwarding(self->role.core, request);
    dispatch_new(self, job);
    return STEP_DONE;
}

static bool is_write(const struct request *request)
{
    return (request->route.command->flags & COMMAND_WRITE) != 0;
}

ALWAYS_INLINE enum step forward_whole(struct proxy_core *self, struct caller *caller,
                                      const struct request *request, enum form form, uint16_t slot)
{
    size_t size = kept_size(request);
    if (UNLIKELY(!can_forward(self, caller, 1, size)))
        return put_off(self, caller, request, 1, size);
    struct job *job = job_add(self, caller, form, is_write(request));
    job->slot = slot;
    job_keep_request(job, request->argv, request->argc);
    if (form != FORM_SLOT) {
        job->layout = self->layout - 1;
        caller->is_exclusive = true;
    }
    return forward(self, job, request, size);
}

static enum step forward_split(struct proxy_core *self, struct caller *caller, unsigned index,
                               enum form form)
{
    const struct request *request = &self->role.core->round.requests[index];
    const struct command *command = request->route.command;
    struct keyed_request keyed = {request->argv, request->argc, kept_size(request),
                                  command_keys(command, request->argv, request->argc),
                                  (command->flags & COMMAND_DIVISIBLE) != 0};
    // The proxy's own, empty store words the error.
    if (keyed.keys.count == 0 || !split_is_sound(form, is_write(request), &keyed))
        return run_here(self, caller, index);
    if (self->map == NULL)
        return put_off(self, caller, request, 0, 0);
    struct spread spread = split_measure(self, &keyed);
    if (!can_forward(self, caller, 1 + spread.most_jobs, spread.most_bytes))
        return put_off(self, caller, request, 1 + spread.most_jobs, spread.most_bytes);
    struct job *job = job_add(self, caller, form, is_write(request));
    split_request(self, job, &keyed, &spread);
    return forward(self, job, request, spread.most_bytes);
}

static enum step forward_in_slot(struct proxy_core *self, struct caller *caller, unsigned index,
                                 enum form form)
{
    const struct request *request = &self->role.core->round.requests[index];
    struct key_layout keys = command_keys(request->route.command, request->argv, request->argc);
    struct watch *watch = &caller->watch;
    if (keys.count == 0)
        return run_here(self, caller, index);
    uint16_t slot = slot_of_keys(request->argv, &keys);
    if (slot == SLOT_MANY || (form == FORM_WATCH && watch->is_active && slot != watch->slot))
        return refuse(self, caller, request, ERROR_CROSS_SLOT);
    enum step step = forward_whole(self, caller, request, form, slot);
    if (form == FORM_WATCH && caller->is_exclusive) {
        watch->is_active = watch->is_pending = true;
        watch->slot = slot;
    }
    return step;
}

static enum step forward_exec(struct proxy_core *self, struct caller *caller,
                              const struct request *request)
{
    char error[REPLY_MAX_ROOM];
    enum step step = STEP_DONE;
    size_t size = caller->queued.size + REPLY_MAX_ROOM;
    if (transaction_find_refusal(caller, error, sizeof(error))) {
        refuse(self, caller, request, error);
    } else if (caller->watch.is_active && caller->count > 0) {
        return hold(caller, 0);
    } else if (can_forward(self, caller, 1, size)) {
        caller->is_exclusive = caller->watch.is_active;
        return forward(self, transaction_take_job(self, caller), request, size);
    } else {
        step = put_off(self, caller, request, 1, size);
    }
    if (step == STEP_DONE) {
        transaction_reset(self->role.core->server, &caller->client->session);
        watch_end(self, caller);
    }
    return step;
}

// Runs a request on the proxy, and follows what it does to the session's transaction.
static enum step run_on_session(struct proxy_core *self, struct caller *caller, unsigned index,
                                enum form form)
{
    const struct request *request = &self->role.core->round.requests[index];
    const struct session *session = &caller->client->session;
    bool was_in_transaction = session->in_transaction;
    uint32_t queued_count = session->transaction.count;
    // These may change the tenant or the protocol, by which jobs choose their links.
    unsigned changing = COMMAND_NO_AUTH | COMMAND_EXEC;
    if (caller->count > 0 && request->route.command->flags & changing)
        return hold(caller, 0);
    enum step step = run_here(self, caller, index);
    if (step != STEP_DONE)
        return step;
    if (!was_in_transaction)
        caller->queued = (struct queued){0};
    if (session->transaction.count > queued_count)
        transaction_note(caller, request, form);
    else if (!session->in_transaction && (was_in_transaction || form == FORM_UNWATCH))
        watch_end(self, caller);
    return step;
}

// If not, the proxy's own engine words the refusal.
static bool may_run(const struct proxy_core *self, const struct session *session,
                    const struct command *command)
{
    return session->authenticated &&
           !(command->flags & session_forbidden_flags(self->role.core->server, session));
}

static NEVER_INLINE enum step admit_other(struct proxy_core *self, struct caller *caller,
                                          unsigned index)
{
    const struct request *request = &self->role.core->round.requests[index];
    const struct command *command = request->route.command;
    const struct session *session = &caller->client->session;
    if (command == NULL)
        return run_here(self, caller, index);
    if (!command_takes(command, request->argc) || !may_run(self, session, command))
        return run_on_session(self, caller, index, FORM_LOCAL);
    enum form form = form_of(self, command);
    if (form == FORM_EXEC && transaction_needs_node(caller))
        return forward_exec(self, caller, request);
    if (session->in_transaction || form >= FORM_EXEC)
        return run_on_session(self, caller, index, form);
    if (form_splits(form))
        return forward_split(self, caller, index, form);
    if (form != FORM_SLOT && caller->count > 0)
        return hold(caller, 0);
    if (form_covers_cluster(form))
        return forward_whole(self, caller, request, form, SLOT_MANY);
    return forward_in_slot(self, caller, index, form);
}

enum step admit_request(struct core_role *role, struct client *client, unsigned index)
{
    struct proxy_core *self = CONTAINER_OF(role, struct proxy_core, role);
    const struct request *request = &role->core->round.requests[index];
    const struct command *command = request->route.command;
    struct caller *caller = caller_of(self, client);
    if (UNLIKELY(caller->client == NULL)) {
        caller->client = client;
        caller->reply_size = FIRST_REPLY_SIZE;
    }
    // Such an answer cannot wait, since its request may be gone from the input.
    if (UNLIKELY(request->kind != REQUEST_TO_RUN))
        return run_here(self, caller, index);
    if (UNLIKELY(!has_window(self, caller) || caller->is_exclusive))
        return hold(caller, caller->count / 2);
    if (LIKELY(request->route.stores != 0 && command_has_one_key(command) &&
               may_run(self, &client->session, command) && !client->session.in_transaction))
        return forward_whole(self, caller, request, FORM_SLOT,
                             slot_of_key(request->argv[command->keys.first]));
    return admit_other(self, caller, index);
}
