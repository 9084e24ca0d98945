// A core's loop: poll, serve, flush, look after the store, and sleep when there is nothing to do.
#include <sys/param.h>

#include "base/clock.h"
#include "engine/client.h"
#include "engine/engine.h"
#include "engine/fairness.h"
#include "engine/handover.h"
#include "engine/observe.h"
#include "engine/provision.h"
#include "engine/round.h"
#include "engine/throttle.h"

// Rounds follow each other for this long before the port is looked at again.
#define SERVING_LIMIT_NS (100 * NS_PER_US)
#define TICK_NS (2 * NS_PER_MS)
#define CHORE_NS (20 * NS_PER_MS)
// An idle core spins, then yields to any worker that shares its CPU, then sleeps.
#define SPIN_NS (50 * NS_PER_US)
#define YIELD_NS (1000 * NS_PER_US)
#define SLEEP_NS (100 * NS_PER_MS)
#define SLEEP_WITH_CHORES_NS (5 * NS_PER_MS)

// Returns how long it has been since the clock was last read.
static uint64_t read_clock(struct core *core, const struct pace *pace)
{
    uint64_t before = core->now_ns;
    core->now_ns = clock_monotonic_ns();
    core->now_ms = (int64_t)((core->now_ns + pace->unix_offset_ns) / NS_PER_MS);
    core->call.now_ms = core->now_ms;
    return core->now_ns - before;
}

static void end_slice(struct core *core, const struct pace *pace)
{
    uint64_t slice_us = read_clock(core, pace) / NS_PER_US;
    if (UNLIKELY(slice_us > counter_read(&core->shared->longest_slice_us)))
        counter_set(&core->shared->longest_slice_us, slice_us);
}

static void follow_unix_time(struct pace *pace)
{
    pace->unix_offset_ns = (int64_t)(clock_read_ns(CLOCK_REALTIME) - clock_monotonic_ns());
}

static void serve(struct core *core, const struct pace *pace)
{
    uint64_t polled_ns = core->now_ns;
    // No command may see a time from before it was sent.
    read_clock(core, pace);
    uint64_t until = core->now_ns + SERVING_LIMIT_NS;
    do {
        round_run(core);
        end_slice(core, pace);
        recorder_end_round(core->recorder, core->now_ms, core->now_ns - polled_ns);
    } while (core->datagrams_gathered < core->datagram_count ||
             (round_is_due(core) && core->now_ns < until &&
              fairness_stride(core, TAILQ_FIRST(&core->ready)) == 0));
    core->datagram_count = 0;
    core->datagrams_gathered = 0;
    clients_keep_input(core);
}

static void maintain(struct core *core, struct pace *pace)
{
    struct store *store = core->server->stores[core->index];
    pace->next_tick_ns = core->now_ns + TICK_NS;
    counter_set(&core->shared->last_tick_ns, core->now_ns);
    stores_hold(core, core_home(core));
    pace->store_has_work = store_maintain(store, core->server->settings->evict);
    pace->store_has_chores = store_has_chores(store);
    largest_sweep(core->largest, store, core->now_ns);
    counter_set(&core->shared->buffer_bytes,
                core->buffers.pool.used_page_count * CHUNK_PAGE_SIZE +
                    core->buffers.pool.used_small_count * CHUNK_SMALL_SIZE);
    if (core->now_ns >= pace->next_chore_ns || core->shared->has_killed) {
        pace->next_chore_ns = core->now_ns + CHORE_NS;
        buffer_supply_trim(&core->buffers);
        provision(core);
        clients_inspect(core);
        core->starved = false;
        follow_unix_time(pace);
    }
    stores_release(core);
}

static void rest(struct core *core, const struct pace *pace)
{
    uint64_t idle_ns = core->now_ns - pace->last_work_ns;
    if (idle_ns < SPIN_NS || core->server->settings->busy_poll)
        return;
    if (idle_ns < YIELD_NS) {
        sched_yield();
        return;
    }
    bool has_chores = pace->store_has_chores || !TAILQ_EMPTY(&core->waiting);
    uint64_t limit_ns = has_chores ? SLEEP_WITH_CHORES_NS : SLEEP_NS;
    if (core->role != NULL)
        limit_ns = MIN(limit_ns, core->role->wake_ns - MIN(core->role->wake_ns, core->now_ns));
    uint64_t due_ns = core->throttles.next_due_ns;
    limit_ns = MIN(limit_ns, due_ns - MIN(due_ns, core->now_ns));
    if (limit_ns == 0)
        return;
    struct gate *gate = &core->engine->gates[core->index];
    atomic_store_explicit(&gate->asleep, true, memory_order_relaxed);
    core->transport->ops->wait(core->transport, idle_ns, limit_ns);
    atomic_store_explicit(&gate->asleep, false, memory_order_relaxed);
}

static bool serve_role(struct core *core)
{
    // The acquire and the release pair with engine_publish_map.
    const struct cluster_map *map = atomic_load_explicit(&core->next_map, memory_order_acquire);
    if (UNLIKELY(map != NULL)) {
        core->role->ops->remap(core->role, core->old_map, map);
        atomic_store_explicit(&core->next_map, NULL, memory_order_release);
    }
    return core->role->ops->poll(core->role) || map != NULL;
}

void engine_begin(struct engine *engine, unsigned index)
{
    struct core *core = engine->cores[index];
    follow_unix_time(&core->pace);
    read_clock(core, &core->pace);
}

ALWAYS_INLINE bool take_turn(struct core *core)
{
    struct transport *transport = core->transport;
    struct pace *pace = &core->pace;
    uint64_t start_ns = core->now_ns;
    observe_serve(core);
    bool worked = transport->ops->poll(transport, core->now_ns);
    // A cluster's nodes renew their leases all the time, which is no reason to stay awake.
    if (core->guards && core->now_ns - pace->last_work_ns >= YIELD_NS)
        worked = false;
    fairness_set_stride(core);
    worked |= clients_wake_waiting(core);
    worked |= throttles_poll(core);
    worked |= handover_serve(core);
    if (round_is_due(core)) {
        serve(core, pace);
        worked = true;
    }
    if (core->role != NULL)
        worked |= serve_role(core);
    transport->ops->flush(transport, core->now_ns);
    if (UNLIKELY(core->needs_provision)) {
        provision(core);
        stores_release(core);
    }

    if (pace->store_has_work || core->now_ns >= pace->next_tick_ns || core->shared->has_killed) {
        read_clock(core, pace);
        maintain(core, pace);
        end_slice(core, pace);
        transport->ops->flush(transport, core->now_ns);
    }
    if (!worked && !pace->store_has_work)
        rest(core, pace);
    read_clock(core, pace);
    if (worked) {
        pace->last_work_ns = core->now_ns;
        counter_add(&core->shared->statistics.busy_ns, core->now_ns - start_ns);
    }
    return worked || pace->store_has_work;
}

bool engine_step(struct engine *engine, unsigned index)
{
    struct core *core = engine->cores[index];
    read_clock(core, &core->pace);
    return take_turn(core);
}

void engine_end(struct engine *engine, unsigned index)
{
    struct core *core = engine->cores[index];
    clients_abort_all(core);
    if (core->role != NULL)
        core->role->ops->stop(core->role);
    core->transport->ops->flush(core->transport, core->now_ns);
}

void engine_run(struct engine *engine, unsigned index)
{
    engine_begin(engine, index);
    while (!atomic_load_explicit(&engine->stopping, memory_order_relaxed))
        take_turn(engine->cores[index]);
    engine_end(engine, index);
}
