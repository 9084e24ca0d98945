#include "engine/handover.h"

#include "base/clock.h"

// How long a sender leaves a batch to a core that is awake, before it runs the batch itself.
#define PATIENCE_NS (20 * NS_PER_US)
#define WORTH_WAKING 32

bool request_execute(struct core *core, const struct request *request, struct byte_queue *out)
{
    struct call *call = &core->call;
    call->session = request->session;
    call_prepare(call, &request->route, request->argv, request->argc, request->length);
    return call_execute(call, out);
}

static size_t prefetch_batch(const struct core *core, const struct batch *batch, size_t next)
{
    struct probe_batch probes;
    probes.count = 0;
    while (next < batch->count && probe_batch_add(&probes, core->server, batch->requests[next]))
        next++;
    prefetch_keys(probes.probes, probes.count);
    return next;
}

static void run_batch(struct core *core, struct store *store, struct batch *batch)
{
    struct byte_queue results = core_fixed_queue(core, batch->results);
    core->call.now_ms = batch->now_ms;
    core->call.supply = NULL;
    store_set_time(store, batch->now_ms);

    // A reply that does not fit is left to the sender, with that connection's later requests.
    const struct session *left_behind = NULL;
    size_t prefetched = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (i == prefetched)
            prefetched = prefetch_batch(core, batch, i);
        struct request *request = batch->requests[i];
        size_t start = results.length;
        if (request->session == left_behind || !request_execute(core, request, &results)) {
            left_behind = request->session;
            continue;
        }
        request->result = (struct bytes){batch->results->data + start, results.length - start};
        request->kind = REQUEST_ANSWERED;
    }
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

#define FOR_EACH_STORE(owner, set)                                                               \
    for (store_set rest_ = (set), owner; rest_ != 0 && ((owner) = __builtin_ctzll(rest_), true); \
         rest_ &= rest_ - 1)

static bool is_one_store(store_set stores)
{
    return (stores & (stores - 1)) == 0;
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

void stores_take(struct core *core, store_set wanted)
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

// Batches a turn's requests, up to the first that must see all those before it done.
static store_set batch_turn(struct core *core, const struct turn *turn)
{
    const struct client *client = turn->client;
    if (!client->session.authenticated || client->session.in_transaction ||
        client->early_replies.length > 0)
        return 0;
    store_set stores = 0;
    for (unsigned i = turn->first; i < turn->first + turn->count; i++) {
        struct request *request = &core->round.requests[i];
        const struct route *route = &request->route;
        if (request->kind != REQUEST_TO_RUN || route->command == NULL ||
            route->command->flags & (COMMAND_SESSION | COMMAND_ALL_STORES) ||
            !is_one_store(route->stores))
            break;
        if (route->stores == 0)
            continue;
        struct batch *batch = &core->batches[__builtin_ctzll(route->stores)];
        batch->requests[batch->count++] = request;
        stores |= route->stores;
    }
    return stores;
}

static void send_batches(struct core *core, store_set stores, bool spans_stores)
{
    char *results = core->round_results;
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
}

static void await_batch(struct core *core, unsigned owner, uint64_t deadline_ns)
{
    struct batch *batch = &core->batches[owner];
    struct gate *gate = &core->engine->gates[owner];
    bool asleep = atomic_load_explicit(&gate->asleep, memory_order_relaxed);
    if (asleep && batch->count >= WORTH_WAKING && atomic_exchange(&gate->asleep, false)) {
        struct transport *transport = core->server->cores[owner].transport;
        transport->ops->wake(transport);
    }
    unsigned spins = 0;
    while (!atomic_load_explicit(&batch->done, memory_order_acquire)) {
        bool takes_over = asleep || clock_monotonic_ns() > deadline_ns;
        if (!handover_serve(core) && !(takes_over && try_serving(core, owner)))
            spin_pause(&spins);
    }
    batch->count = 0;
}

void handover_round(struct core *core)
{
    store_set stores = 0;
    bool spans_stores = false;
    for (unsigned i = 0; i < core->round.turn_count; i++) {
        store_set of_turn = batch_turn(core, &core->round.turns[i]);
        spans_stores |= !is_one_store(of_turn);
        stores |= of_turn;
    }
    if ((stores & ~core_home(core)) == 0) {
        core->batches[core->index].count = 0;
        return;
    }
    stores_release(core);
    send_batches(core, stores, spans_stores);
    handover_serve(core);
    uint64_t deadline_ns = clock_monotonic_ns() + PATIENCE_NS;
    FOR_EACH_STORE (owner, stores)
        await_batch(core, owner, deadline_ns);
}
