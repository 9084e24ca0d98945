#include "engine/handover.h"

#include "base/clock.h"

// How long a sender leaves a batch to a core that is awake, before it runs the batch itself.
#define PATIENCE_NS (20 * NS_PER_US)
#define WORTH_WAKING 32
#define WORTH_ANOTHER_WAIT 16
// Holds any error, and the reply of any write that does not return data.
#define SHORT_REPLY_ROOM (REPLY_MAX_ERROR + CALL_SAFE_REPLY)

_Static_assert(ROUND_RESULTS_SIZE / ROUND_MAX_REQUESTS > SHORT_REPLY_ROOM + CACHE_LINE,
               "a batch has room for short replies");

bool request_execute(struct core *core, const struct request *request, struct byte_queue *out)
{
    struct call *call = &core->call;
    call->session = request->session;
    call_prepare(call, &request->route, request->argv, request->argc, request->length);
    if (UNLIKELY(core->guards))
        return core->role->ops->execute(core->role, request, out);
    return call_execute(call, out);
}

// The field or member that a request will seek in a collection, or NULL.
static const struct bytes *sought_name(const struct request *request, unsigned reach)
{
    if (reach & REACH_FIELD)
        return &request->argv[2];
    if (reach & REACH_BOUND && request->argc > 4)
        return &request->argv[4];
    return reach & REACH_LAST && request->argc > 3 ? &request->argv[request->argc - 1] : NULL;
}

size_t requests_prefetch(const struct core *core, struct request *const *requests, size_t count)
{
    const struct server *server = core->server;
    struct probe probes[PREFETCH_BATCH];
    uint8_t probe_of[ROUND_MAX_REQUESTS];
    size_t probe_count = 0;
    size_t cost = 0;
    size_t taken = 0;
    for (; taken < count; taken++) {
        const struct route *route = &requests[taken]->route;
        DEBUG_CHECK(route->stores >> route->core & 1);
        unsigned reach = route->command->reach;
        const struct bytes *name = NULL;
        if (reach >= REACH_BY_INDEX) {
            if (reach & REACH_BY_INDEX)
                reach |= requests[taken]->argv[2].data[0] == '-' ? REACH_RIGHT : REACH_LEFT;
            name = sought_name(requests[taken], reach);
        }
        const struct keyspace *keyspace =
            &server->stores[route->core]->keyspaces[requests[taken]->session->tenant];
        // A push and its trim share one probe.
        if (name == NULL && probe_count > 0 && probes[probe_count - 1].hash == route->hash &&
            probes[probe_count - 1].keyspace == keyspace)
            probes[probe_count - 1].reach |= reach;
        else if ((cost += prefetch_cost(reach)) <= PREFETCH_BATCH)
            probes[probe_count++] = (struct probe){
                .keyspace = keyspace, .hash = route->hash, .reach = reach, .name = name};
        else
            break;
        probe_of[taken] = probe_count - 1;
    }
    if (UNLIKELY(core->guards))
        core->role->ops->prefetch(core->role, requests, taken);
    prefetch_keys(probes, probe_count);
    for (size_t i = 0; i < taken; i++)
        requests[i]->route.guess = probes[probe_of[i]].guess;
    return taken;
}

static void run_batch(struct core *core, struct store *store, struct batch *batch)
{
    struct byte_queue results = core_fixed_queue(core, batch->results);
    core->call.now_ms = batch->now_ms;
    core->call.supply = NULL;
    size_t most_missing = core->call.most_missing;
    size_t slice_bytes = core->call.slice_bytes;
    core->call.most_missing = core->call.slice_bytes = 0;
    store_set_time(store, batch->now_ms);

    // Each request leaves room for short replies to those after it.
    batch->results->capacity -= batch->count * SHORT_REPLY_ROOM;
    size_t prefetched = 0;
    const struct session *came_back = NULL;
    for (size_t i = 0; i < batch->count; i++) {
        if (i == prefetched)
            prefetched += requests_prefetch(core, batch->requests + i, batch->count - i);
        struct request *request = batch->requests[i];
        size_t start = results.length;
        batch->results->capacity += SHORT_REPLY_ROOM;
        // The reads behind a request that comes back will be run again anyway.
        if (UNLIKELY(request->session == came_back) &&
            !(request->route.command->flags & COMMAND_WRITE))
            continue;
        if (request_execute(core, request, &results)) {
            request->result = (struct bytes){batch->results->data + start, results.length - start};
            request->kind = REQUEST_ANSWERED;
        } else {
            came_back = request->session;
        }
    }
    core->call.most_missing = most_missing;
    core->call.slice_bytes = slice_bytes;
    atomic_store_explicit(&batch->done, true, memory_order_release);
}

static void run_inbox(struct core *core, unsigned owner, unsigned count)
{
    struct store *store = core->server->stores[owner];
    for (void *batch;
         count > 0 && rte_ring_sc_dequeue(core->engine->gates[owner].inbox, &batch) == 0; count--)
        run_batch(core, store, batch);
    core->call.now_ms = core->now_ms;
    store_set_time(store, core->now_ms);
}

// What touches one store need only follow the steps that have begun on several.
static void order_enter(struct engine *engine, bool spans_stores)
{
    if (spans_stores)
        lock_take(&engine->order);
    else
        lock_await_holders(&engine->order);
}

static void order_leave(struct engine *engine, bool spans_stores)
{
    if (spans_stores)
        lock_release(&engine->order);
}

void stores_release(struct core *core)
{
    FOR_EACH_STORE (owner, core->held)
        lock_release(&core->engine->gates[owner].lock);
    core->held = 0;
}

NEVER_INLINE void stores_take(struct core *core, store_set wanted)
{
    struct engine *engine = core->engine;
    stores_release(core);
    FOR_EACH_STORE (owner, wanted)
        lock_take(&engine->gates[owner].lock);
    core->held = wanted;

    // Running just the batches of one moment shows all of another connection's pipeline, or none.
    unsigned queued[SETTINGS_MAX_CORES];
    order_enter(engine, !is_one_store(wanted));
    FOR_EACH_STORE (owner, wanted)
        queued[owner] = rte_ring_count(engine->gates[owner].inbox);
    order_leave(engine, !is_one_store(wanted));
    FOR_EACH_STORE (owner, wanted)
        run_inbox(core, owner, queued[owner]);
}

static bool try_serving(struct core *core, unsigned owner)
{
    struct gate *gate = &core->engine->gates[owner];
    if (rte_ring_empty(gate->inbox) || !lock_try(&gate->lock))
        return false;
    run_inbox(core, owner, rte_ring_count(gate->inbox));
    lock_release(&gate->lock);
    return true;
}

bool handover_serve(struct core *core)
{
    return try_serving(core, core->index);
}

static bool can_be_handed_over(const struct request *request)
{
    const struct route *route = &request->route;
    return request->kind == REQUEST_TO_RUN && route->stores != 0 && is_one_store(route->stores) &&
           !(route->command->flags & (COMMAND_SESSION | COMMAND_ALL_STORES));
}

// Batches the next requests of a turn. One whose reply may not fit may come back not run, and then
// nothing after it may have had an effect. So only reads can follow it, since they can be redone.
static store_set batch_turn(struct core *core, struct turn *turn)
{
    const struct session *session = &turn->client->session;
    turn->sent = 0;
    if (turn->stays || turn->client->stays || !session->authenticated || session->in_transaction ||
        session->paused_stores != 0)
        return 0;
    store_set stores = 0;
    bool may_come_back = false;
    for (unsigned i = turn->handed; i < turn->count; i++, turn->sent++) {
        struct request *request = &core->round.requests[turn->first + i];
        if (!can_be_handed_over(request))
            break;
        const struct command *command = request->route.command;
        if (may_come_back && command->flags & COMMAND_WRITE)
            break;
        may_come_back = command_returns_data(command, request->argv, request->argc);
        struct batch *batch = &core->batches[__builtin_ctzll(request->route.stores)];
        batch->requests[batch->count++] = request;
        stores |= request->route.stores;
    }
    return stores;
}

static void accept_answers(struct core *core, struct turn *turn)
{
    struct request *request = &core->round.requests[turn->first + turn->handed];
    for (unsigned i = 0; i < turn->sent; i++) {
        turn->stays |= request[i].kind == REQUEST_TO_RUN;
        if (turn->stays)
            request[i].kind = REQUEST_TO_RUN;
        else
            turn->handed++;
    }
}

// Returns the end of the memory, from `results` on, that the batches have for their replies.
static char *send_batches(struct core *core, store_set stores, bool spans_stores, char *results)
{
    size_t share = ROUND_RESULTS_SIZE / core->round.request_count / CACHE_LINE * CACHE_LINE;
    FOR_EACH_STORE (owner, stores) {
        struct batch *batch = &core->batches[owner];
        batch->now_ms = core->now_ms;
        batch->results = (struct chunk *)results;
        batch->results->capacity = share * batch->count - sizeof(struct chunk);
        results += share * batch->count;
        atomic_store_explicit(&batch->done, false, memory_order_relaxed);
        if (owner != core->index)
            counter_add(&core->shared->statistics.handed_over_commands, batch->count);
    }
    order_enter(core->engine, spans_stores);
    FOR_EACH_STORE (owner, stores)
        CHECK(rte_ring_mp_enqueue(core->engine->gates[owner].inbox, &core->batches[owner]) == 0);
    order_leave(core->engine, spans_stores);
    return results;
}

void core_wake(struct core *core, unsigned other)
{
    struct gate *gate = &core->engine->gates[other];
    if (atomic_load_explicit(&gate->asleep, memory_order_relaxed) &&
        atomic_exchange(&gate->asleep, false)) {
        struct transport *transport = core->server->cores[other].transport;
        transport->ops->wake(transport);
    }
}

static void await_batch(struct core *core, unsigned owner, uint64_t deadline_ns)
{
    struct batch *batch = &core->batches[owner];
    struct gate *gate = &core->engine->gates[owner];
    bool asleep = atomic_load_explicit(&gate->asleep, memory_order_relaxed);
    if (asleep && batch->count >= WORTH_WAKING)
        core_wake(core, owner);
    unsigned spins = 0;
    while (!atomic_load_explicit(&batch->done, memory_order_acquire)) {
        bool takes_over = asleep || clock_monotonic_ns() > deadline_ns;
        if (!handover_serve(core) && !(takes_over && try_serving(core, owner)))
            spin_pause(&spins);
    }
}

void handover_round(struct core *core)
{
    struct round *round = &core->round;
    char *results = core->round_results;
    for (unsigned least = 1;; least = WORTH_ANOTHER_WAIT) {
        store_set stores = 0;
        bool spans_stores = false;
        unsigned count = 0;
        for (unsigned i = 0; i < round->turn_count; i++) {
            store_set of_turn = batch_turn(core, &round->turns[i]);
            spans_stores |= !is_one_store(of_turn);
            stores |= of_turn;
            count += round->turns[i].sent;
        }
        bool is_worthwhile = stores & ~core_home(core) && count >= least;
        if (is_worthwhile) {
            stores_release(core);
            results = send_batches(core, stores, spans_stores, results);
            handover_serve(core);
            uint64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
            FOR_EACH_STORE (owner, stores)
                await_batch(core, owner, deadline_ns);
            for (unsigned i = 0; i < round->turn_count; i++)
                accept_answers(core, &round->turns[i]);
        }
        FOR_EACH_STORE (owner, stores)
            core->batches[owner].count = 0;
        if (!is_worthwhile)
            return;
    }
}
