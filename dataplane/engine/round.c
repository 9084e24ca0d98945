#include "engine/round.h"

#include <sys/param.h>

#include "commands/access.h"
#include "engine/buffers.h"
#include "engine/client.h"
#include "engine/datagram.h"
#include "engine/division.h"
#include "engine/fairness.h"
#include "engine/gather.h"
#include "engine/handover.h"
#include "engine/observe.h"
#include "engine/throttle.h"

#define STORES_TAKEN_AHEAD 4

static NEVER_INLINE void prefetch_from(struct core *core, unsigned next)
{
    struct round *round = &core->round;
    struct request *requests[PREFETCH_BATCH];
    size_t count = 0;
    for (; next < round->request_count && count < COUNT_OF(requests); next++) {
        struct request *request = &round->requests[next];
        const struct route *route = &request->route;
        if (request->kind == REQUEST_TO_RUN && (route->stores & core->held) >> route->core & 1)
            requests[count++] = request;
    }
    size_t taken = count > 1 ? requests_prefetch(core, requests, count) : count;
    round->prefetched = taken < count ? requests[taken] - round->requests : next;
}

// Also takes the stores of the next requests, if few, rather than change locks for each.
static NEVER_INLINE void take_stores_from(struct core *core, unsigned index)
{
    const struct round *round = &core->round;
    store_set stores = round->requests[index].route.stores;
    for (unsigned i = index + 1; i < MIN(round->request_count, index + PREFETCH_BATCH) &&
                                 stores != server_all_stores(core->server);
         i++) {
        const struct request *request = &round->requests[i];
        if (request->kind != REQUEST_TO_RUN ||
            __builtin_popcountll(stores | request->route.stores) > STORES_TAKEN_AHEAD)
            break;
        stores |= request->route.stores;
    }
    stores_take(core, stores);
    core->round.prefetched = index;
}

ALWAYS_INLINE void prepare_stores(struct core *core, const struct request *request, unsigned index)
{
    if (UNLIKELY(request->route.stores & ~core->held))
        take_stores_from(core, index);
    if (UNLIKELY(index >= core->round.prefetched))
        prefetch_from(core, index);
}

static bool take_pause(struct call *call)
{
    bool is_paused = call->is_paused;
    call->is_paused = false;
    return is_paused;
}

// Runs a request whose reply needs more pages than the pool has.
static enum step run_with_supply(struct core *core, struct client *client,
                                 const struct request *request, store_set stores)
{
    struct call *call = &core->call;
    if (!buffers_allow(core, client, call->wanted_buffer_bytes))
        return STEP_BUFFERS;
    stores_hold(core, stores | core_home(core));
    call->supply = &core->buffers;
    bool done = request_execute(core, request, &client->stream->out);
    call->supply = NULL;
    if (take_pause(call))
        return STEP_LATER;
    if (!done && call->wanted_buffer_bytes <= BUFFER_SMALL_TRANSFER) {
        client_starve(core, client);
        return STEP_BUFFERS;
    }
    if (!done)
        call_fail_buffers(call, &client->stream->out);
    return STEP_DONE;
}

// Follows a run that left the request undone.
static NEVER_INLINE enum step run_again(struct core *core, struct client *client,
                                        const struct request *request, store_set stores)
{
    if (take_pause(&core->call))
        return STEP_LATER;
    if (client == &core->datagram_client)
        return STEP_BUFFERS;
    return run_with_supply(core, client, request, stores);
}

static enum step run_holding(struct core *core, struct client *client,
                             const struct request *request, store_set stores)
{
    return LIKELY(request_execute(core, request, &client->stream->out))
               ? STEP_DONE
               : run_again(core, client, request, stores);
}

// A transaction cannot stop halfway to wait, so it takes pages for its replies as it goes.
static enum step run_exec(struct core *core, struct client *client, const struct request *request,
                          store_set stores)
{
    struct engine *engine = core->engine;
    bool is_large = client->session.transaction.largest > CORE_EXEC_SPACE_SIZE;
    if (is_large) {
        if (core->round.holds_staging)
            return STEP_LATER;
        stores_release(core);
        lock_take(&engine->staging_lock);
    }
    stores_hold(core, stores);
    core->call.exec_space =
        is_large ? engine->staging : space_at(core->exec_space, CORE_EXEC_SPACE_SIZE);
    core->call.supply = client == &core->datagram_client ? NULL : &core->buffers;
    bool done = request_execute(core, request, &client->stream->out);
    core->call.supply = NULL;
    if (is_large)
        lock_release(&engine->staging_lock);
    if (take_pause(&core->call))
        return STEP_LATER;
    if (!done && client != &core->datagram_client)
        client_starve(core, client);
    return done ? STEP_DONE : STEP_BUFFERS;
}

static NEVER_INLINE enum step run_on_session(struct core *core, struct client *client,
                                             const struct request *request)
{
    const struct command *command = request->route.command;
    unsigned flags = command ? command->flags : 0;
    store_set stores = 0;
    client->used_session = true;
    core->needs_provision = true; // it may take labels
    if (command == NULL && core->role != NULL && core->role->ops->run_unknown != NULL &&
        core->role->ops->run_unknown(core->role, client, request))
        return STEP_DONE;
    if (!client->session.in_transaction || flags & COMMAND_UNQUEUED)
        stores = request->route.stores;
    if (flags & COMMAND_SESSION)
        stores |= core_home(core) | client->session.transaction.stores;
    if (flags & COMMAND_EXEC)
        return run_exec(core, client, request, stores);
    stores_hold(core, stores);
    enum step step = run_holding(core, client, request, stores);
    if (client->session.is_datagram && flags & COMMAND_NO_AUTH)
        throttle_datagram(core, request);
    return step;
}

static NEVER_INLINE enum step run_request(struct core *core, struct client *client, unsigned index)
{
    const struct request *request = &core->round.requests[index];
    const struct command *command = request->route.command;
    if (request->kind != REQUEST_TO_RUN) {
        client->session.closing = request->kind == REQUEST_FATAL;
        client_append(core, client, &client->stream->out, request->result);
        return STEP_DONE;
    }
    if (UNLIKELY(command == NULL || command->flags & COMMAND_SESSION ||
                 client->session.in_transaction))
        return run_on_session(core, client, request);
    prepare_stores(core, request, index);
    return run_holding(core, client, request, request->route.stores);
}

enum step round_run_request(struct core *core, struct client *client, unsigned index)
{
    struct byte_mark start = byte_queue_mark(&client->stream->out);
    enum step step = run_request(core, client, index);
    if (step == STEP_DONE)
        observe_request(core, client, &core->round.requests[index], start);
    return step;
}

// Follows a run of a command that was divided, or that goes in slices.
static enum step end_part(struct core *core, struct client *client, enum step step,
                          struct byte_mark start)
{
    struct session *session = &client->session;
    if (session->paused_stores == 0) {
        if (client->stream->out.length > start.length)
            division_collect(client, &client->stream->out, start);
    } else if (step == STEP_DONE) {
        stores_hold(core, session->paused_stores);
        session_end_pause(session);
    } else if (!buffers_allow(core, client, long_reply_bytes(session))) {
        return STEP_BUFFERS;
    }
    return step;
}

static NEVER_INLINE enum step end_request(struct core *core, struct client *client,
                                          const struct request *request, enum step step,
                                          struct byte_mark start)
{
    if (UNLIKELY((client->division.parts_left | client->session.paused_stores) != 0))
        step = end_part(core, client, step, start);
    if (LIKELY(step == STEP_DONE))
        observe_request(core, client, request, start);
    else if (client == &core->datagram_client) // its reply does not fit
        observe_dropped(core, request);
    return step;
}

// How far a turn has come.
struct progress {
    unsigned next;
    unsigned end;
    size_t consumed; // of its input
    size_t enough;   // of replies
    enum step step;
};

ALWAYS_INLINE void advance(struct progress *progress, const struct request *request, enum step step)
{
    progress->step = step;
    if (step == STEP_DONE) {
        progress->consumed += request->length;
        progress->next++;
    }
}

static NEVER_INLINE enum step run_observed(struct core *core, struct client *client, unsigned index)
{
    struct byte_mark start = byte_queue_mark(&client->stream->out);
    observe_catch_up(core);
    return end_request(core, client, &core->round.requests[index], run_request(core, client, index),
                       start);
}

static bool may_run_plain(const struct core *core, const struct client *client)
{
    const struct session *session = &client->session;
    return session_runs_at_once(session) &&
           (client->division.parts_left | session->paused_stores) == 0 &&
           !observe_wants_detail(core, 0);
}

// What came of a plain request.
struct outcome {
    enum step step;
    bool is_special; // it failed, or has more to do
    struct byte_mark start;
};

// Runs one that needs no check, here and now.
ALWAYS_INLINE struct outcome run_unchecked(struct core *core, struct client *client,
                                           const struct request *request, unsigned index)
{
    struct call *call = &core->call;
    prepare_stores(core, request, index);
    call->session = &client->session;
    call_prepare(call, &request->route, request->argv, request->argc, request->length);
    if (LIKELY(call_run(call, &client->stream->out)))
        return (struct outcome){STEP_DONE, call->reply.is_error, call->reply.start};
    struct byte_mark start = call->reply.start;
    return (struct outcome){run_again(core, client, request, request->route.stores), true, start};
}

ALWAYS_INLINE struct outcome run_checked(struct core *core, struct client *client, unsigned index)
{
    struct byte_mark start = byte_queue_mark(&client->stream->out);
    enum step step = run_request(core, client, index);
    return (struct outcome){step,
                            step != STEP_DONE || client->session.closing || client->broken ||
                                reply_is_error_since(&client->stream->out, start),
                            start};
}

// Runs plain requests until one is special, with the session checked and insight told only once.
ALWAYS_INLINE void run_plain(struct core *core, const struct turn *turn, struct progress *progress)
{
    struct client *client = turn->client;
    const struct byte_queue *out = &client->stream->out;
    unsigned forbidden = session_forbidden_flags(core->server, &client->session);
    size_t enough = MIN(progress->enough, CLIENT_OUTPUT_LIMIT);
    struct request *first = &core->round.requests[progress->next];
    struct request *request = first;
    do {
        struct outcome outcome =
            LIKELY(request->kind == REQUEST_TO_RUN && !core->guards &&
                   request_is_harmless(request->route.command, request->length, forbidden))
                ? run_unchecked(core, client, request, progress->next)
                : run_checked(core, client, progress->next);
        size_t length = out->length - outcome.start.length;
        if (UNLIKELY(outcome.is_special || client->session.paused_stores != 0 ||
                     length >= RECORDER_LARGE_REPLY)) {
            observe_plain(core, turn, first, request - first);
            advance(progress, request,
                    end_request(core, client, request, outcome.step, outcome.start));
            return;
        }
        request->result.length = length;
        advance(progress, request++, STEP_DONE);
    } while (progress->next < progress->end && request->route.is_plain && out->length < enough);
    observe_plain(core, turn, first, request - first);
}

static void finish_client(struct core *core, const struct turn *turn, unsigned next, size_t written,
                          enum step step)
{
    struct client *client = turn->client;
    // Requests that did not run stay in the input, to be parsed again.
    if (UNLIKELY(next < turn->first + turn->count))
        client_restart_scan(client);
    if (UNLIKELY(turn->payer != TENANT_DEFAULT))
        throttle_settle(core, turn, next, written);
    if (UNLIKELY(core->guards))
        core->role->ops->end_turn(core->role, client, written);
    else if (written > 0)
        core->transport->ops->send(core->transport, client->stream);
    if (written > 0) {
        client->starved_since_ms = 0;
        counter_add(&core->shared->statistics.total_net_output_bytes, written);
        atomic_store_explicit(&client->session.last_command,
                              core->round.requests[next - 1].route.command, memory_order_relaxed);
    }
    fairness_end_turn(core, client, next - turn->first, written, next < turn->first + turn->count);
    client_settle(core, client, step == STEP_BUFFERS);
}

static void run_turn(struct core *core, const struct turn *turn)
{
    struct client *client = turn->client;
    if (UNLIKELY(core->guards) && turn->datagram == NULL)
        core->role->ops->begin_turn(core->role, client);
    if (turn->datagram != NULL)
        observe_datagram(&client->session, turn->datagram);
    const struct byte_queue *out = &client->stream->out;
    size_t length_before = out->length;
    unsigned stride = fairness_stride(core, client);
    struct progress progress = {
        .next = turn->first,
        .end = turn->first + turn->count,
        .enough = stride > 0 ? length_before + stride * STRIDE_REPLY_BYTES : SIZE_MAX,
        .step = STEP_DONE,
    };
    while (progress.next < progress.end && progress.step == STEP_DONE &&
           !(client->session.closing | client->broken)) {
        // What was handed over has run, and a refusal, which comes first, has dropped its input.
        if (UNLIKELY(out->length >= progress.enough || client_is_backed_up(core, client)) &&
            progress.next >= turn->first + MAX(turn->handed, 1U))
            break;
        const struct request *request = &core->round.requests[progress.next];
        if (UNLIKELY(core->forwards))
            advance(&progress, request, core->role->ops->run(core->role, client, progress.next));
        else if (LIKELY(request->route.is_plain && may_run_plain(core, client)))
            run_plain(core, turn, &progress);
        else
            advance(&progress, request, run_observed(core, client, progress.next));
    }
    if (turn->datagram != NULL) {
        datagram_answer(core, turn, progress.step == STEP_DONE && !client->broken);
    } else {
        if (client->borrowed.length == 0)
            observe_catch_up(core);
        client_consume(client, progress.consumed);
        finish_client(core, turn, progress.next, out->length - length_before, progress.step);
    }
}

static NEVER_INLINE FLATTEN void run_turns(struct core *core)
{
    for (unsigned i = 0; i < core->round.turn_count; i++)
        run_turn(core, &core->round.turns[i]);
    observe_catch_up(core);
}

NEVER_INLINE void round_run(struct core *core)
{
    struct round *round = &core->round;
    round->request_count = 0;
    round->turn_count = 0;
    round->prefetched = 0;
    round->space = space_at(core->round_space, ROUND_SPACE_SIZE);
    while (core->datagrams_gathered < core->datagram_count && round_has_room(round))
        datagram_gather(core);
    while (!TAILQ_EMPTY(&core->ready) && round_has_room(round))
        gather_client(core, TAILQ_FIRST(&core->ready));

    if (core->server->core_count > 1 && !core->forwards)
        handover_round(core);
    run_turns(core);

    stores_release(core);
    if (round->holds_staging)
        lock_release(&core->engine->staging_lock);
    round->holds_staging = false;
}
