// Lays the shards out, and is their cores' role.
#include "replica/replica.h"

#include "base/region.h"
#include "engine/handover.h"
#include "peer/accept.h"
#include "replica/admission.h"
#include "replica/feed.h"
#include "replica/holding.h"
#include "replica/intake.h"
#include "replica/leading.h"
#include "replica/log.h"
#include "replica/plans.h"
#include "replica/report.h"
#include "replica/tail.h"
#include "replica/transfer.h"

// A core that holds replies is woken for acknowledgements, but may just miss that.
#define HOLDING_NAP_NS NS_PER_MS
// For a moment a store holds a write's request, its value, the value that it replaces, its record,
// and that record again in the log of each of three followers.
#define WRITE_ROOM_FACTOR 8

static void wake_holders(struct shard *shard)
{
    for (unsigned i = 0; i < shard->replica->shard_count; i++) {
        if (i != shard->index &&
            atomic_load_explicit(&shard->replica->shards[i]->is_holding, memory_order_relaxed))
            core_wake(shard->role.core, i);
    }
}

static bool tend(struct shard *shard, bool is_tick)
{
    shard_hold(shard);
    if (is_tick) {
        counter_set(&shard->tick_ns, shard->now_ns);
        buffer_supply_trim(&shard->pages);
        tails_trim(shard);
    }
    if (shard->now_ns >= shard->review_ns)
        plans_review(shard);
    if (shard->feeds_in_use != 0)
        logs_reserve(shard, 0); // for the next evictions and expiries
    shard->tend_ns = NEVER;
    uint64_t transfer_ns = transfer_advance(shard);
    atomic_store_explicit(&shard->is_stirred, false, memory_order_relaxed);
    bool has_moved = feeds_tend(shard, is_tick);
    // An acknowledgement may have made room for the copy.
    if (has_moved && transfer_ns == NEVER && shard->transfer.feed != NULL)
        transfer_ns = shard->now_ns;
    shard->tend_ns = MIN(MIN(shard->tend_ns, transfer_ns), shard->review_ns);
    stores_release(shard->role.core);
    if (has_moved)
        wake_holders(shard);
    return has_moved || transfer_ns == shard->now_ns;
}

static bool poll_shard(struct core_role *role)
{
    struct shard *shard = shard_of_role(role);
    uint64_t now_ns = role->core->now_ns;
    bool is_tick = now_ns >= counter_read(&shard->tick_ns) + SHARD_TICK_NS;
    bool has_worked = intakes_poll(shard);
    if (is_tick)
        intakes_close(shard, false);
    if (is_tick || now_ns >= shard->tend_ns ||
        atomic_load_explicit(&shard->is_stirred, memory_order_relaxed))
        has_worked |= tend(shard, is_tick);
    has_worked |= holding_poll(shard);

    role->wake_ns = MIN(shard->tend_ns, counter_read(&shard->tick_ns) + SHARD_TICK_NS);
    if (!LIST_EMPTY(&shard->waiting_holds))
        role->wake_ns = MIN(role->wake_ns, now_ns + HOLDING_NAP_NS);
    if (!TAILQ_EMPTY(&shard->busy_intakes) ||
        atomic_load_explicit(&shard->is_stirred, memory_order_relaxed))
        role->wake_ns = now_ns;
    return has_worked;
}

static void remap(struct core_role *role, const struct cluster_map *old,
                  const struct cluster_map *map)
{
    (void)old;
    shard_hold(shard_of_role(role));
    plans_adopt(shard_of_role(role), map);
    stores_release(role->core);
}

static void stop(struct core_role *role)
{
    feeds_stop(shard_of_role(role));
    intakes_close(shard_of_role(role), true);
}

static bool run_unknown(struct core_role *role, struct client *client,
                        const struct request *request)
{
    struct shard *shard = shard_of_role(role);
    struct purpose purpose;
    enum peer_outcome outcome =
        peer_accept(shard->replica->membership, role->core, client, request, &purpose);
    if (outcome == PEER_JOINED && purpose.kind == PEER_REPLICA)
        intake_adopt(shard, client, purpose.incarnation);
    return outcome != PEER_IGNORED;
}

static const struct core_role_ops role_ops = {
    .poll = poll_shard,
    .remap = remap,
    .stop = stop,
    .run_unknown = run_unknown,
    .forget = holding_forget,
    .prefetch = admission_prefetch,
    .execute = admission_execute,
    .open = holding_open,
    .begin_turn = holding_begin_turn,
    .end_turn = holding_end_turn,
};

struct replica *replica_create(const struct settings *settings, const struct membership *membership)
{
    unsigned count = settings->cores.count;
    // Connections are spread by a hash, so a core may get more than an even share.
    size_t intake_capacity = MIN(REPLICA_MAX_CHANNELS, 2 * REPLICA_MAX_CHANNELS / count);
    size_t holds_size = engine_clients_per_core(settings) * sizeof(struct hold);
    size_t shard_size = roundup(
        sizeof(struct shard) + holds_size + intake_capacity * sizeof(struct intake), CACHE_LINE);
    size_t size = region_footprint(sizeof(struct replica) + count * shard_size);
    struct replica *replica = region_map(size);
    if (replica == NULL)
        return NULL;
    replica->size = size;
    replica->effects = effects_create(settings);
    if (replica->effects == NULL) {
        region_unmap(replica, size);
        return NULL;
    }
    replica->settings = settings;
    replica->membership = membership;
    replica->sink.emit = leading_record;
    replica->shard_count = count;
    replica->intake_capacity = intake_capacity;
    replica->stamp = 1;
    for (unsigned i = 0; i < count; i++) {
        struct shard *shard = (struct shard *)((char *)(replica + 1) + i * shard_size);
        replica->shards[i] = shard;
        shard->role.ops = &role_ops;
        shard->replica = replica;
        shard->index = i;
        shard->first_slot = effects_first_slot(i, count);
        shard->end_slot = effects_first_slot(i + 1, count);
        shard->review_ns = NEVER;
        shard->holds = (struct hold *)(shard + 1);
        shard->intakes = (struct intake *)((char *)shard->holds + holds_size);
        feeds_init(shard);
        intakes_init(shard);
    }
    return replica;
}

size_t replica_largest_write(const struct engine *engine)
{
    size_t store = (size_t)engine->server.stores[0]->arena.page_count * ARENA_PAGE_SIZE;
    return MAX(store / WRITE_ROOM_FACTOR, settings_default_max_request(engine->server.settings));
}

void replica_attach(struct replica *replica, struct engine *engine)
{
    effects_attach(replica->effects, engine, &replica->sink);
    engine->server.describe_replica = report_describe;
    engine->server.replica = replica;
    for (unsigned i = 0; i < replica->shard_count; i++) {
        buffer_supply_init(&replica->shards[i]->pages, engine->server.stores[i]);
        tails_init(replica->shards[i], engine->server.stores[i]);
        engine_set_role(engine, i, &replica->shards[i]->role);
    }
}

void replica_destroy(struct replica *replica)
{
    if (replica == NULL)
        return;
    effects_destroy(replica->effects);
    region_unmap(replica, replica->size);
}
