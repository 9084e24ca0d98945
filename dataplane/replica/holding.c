#include "replica/holding.h"

#include "engine/client.h"
#include "engine/handover.h"
#include "replica/log.h"

#define RETRY_NS (100 * NS_PER_US)
// Longer than a failover from a silent host takes.
#define DELAY_LIMIT_NS (10 * NS_PER_SECOND)

// Most requests of a turn add nothing new, and then need no locked instruction.
static void add_bits(_Atomic uint64_t *set, uint64_t bits)
{
    if (bits & ~atomic_load_explicit(set, memory_order_relaxed))
        atomic_fetch_or_explicit(set, bits, memory_order_relaxed);
}

static void raise_to(_Atomic uint64_t *value, uint64_t least)
{
    uint64_t old = atomic_load_explicit(value, memory_order_relaxed);
    while (old < least && !atomic_compare_exchange_weak(value, &old, least)) {
    }
}

void hold_depend(struct hold *hold, const struct shard *shard, const struct slot_state *slot)
{
    // The request's own record did not get into a replica's log.
    if (UNLIKELY(counter_read(&slot->serve_until_ns) == 0))
        hold->is_doomed = true;
    feed_set feeds = 0;
    FOR_EACH_FEED(index, slot->awaited)
    feeds |= log_has_unacknowledged(&shard->feeds[index], slot) ? feed_bit(index) : 0;
    if (feeds == 0)
        return;
    if (atomic_load_explicit(&hold->since, memory_order_relaxed) == 0)
        atomic_compare_exchange_strong(&hold->since, &(uint64_t){0}, shard->replica->stamp);
    add_bits(&hold->stores, (store_set)1 << shard->index);
    add_bits(&hold->feeds, feeds);
    raise_to(&hold->stamp, slot->stamp);
}

void holding_open(struct core_role *role, struct client *client)
{
    struct hold *hold = &shard_of_role(role)->holds[client->number];
    *hold = (struct hold){
        .client = client, .core = role->core, .transaction_slot = NO_SLOT, .parked_slot = NO_SLOT};
    client->role_state = hold;
    client->stays = true;
}

static void set_listed(struct shard *shard, struct hold *hold, bool is_listed)
{
    if (is_listed && !hold->is_listed)
        LIST_INSERT_HEAD(&shard->waiting_holds, hold, peers);
    else if (!is_listed && hold->is_listed)
        LIST_REMOVE(hold, peers);
    hold->is_listed = is_listed;
}

void holding_forget(struct core_role *role, struct client *client)
{
    set_listed(shard_of_role(role), client->role_state, false);
}

void hold_park(struct hold *hold, unsigned slot, bool writes)
{
    hold->parked_slot = slot;
    hold->is_parked_write = writes;
    hold->retry_ns = hold->core->now_ns + RETRY_NS;
    if (hold->delayed_since_ns == 0)
        hold->delayed_since_ns = hold->core->now_ns;
}

bool hold_is_overdue(const struct hold *hold)
{
    return hold->delayed_since_ns != 0 &&
           hold->core->now_ns > hold->delayed_since_ns + DELAY_LIMIT_NS;
}

// A turn's replies are written to the stream's queue, so that is `kept` while the turn lasts.
static void swap_queues(struct client *client)
{
    struct byte_queue out = client->stream->out;
    client->stream->out = client->kept;
    client->kept = out;
}

void holding_begin_turn(struct core_role *role, struct client *client)
{
    (void)role;
    swap_queues(client);
}

static void release(struct core *core, struct client *client, size_t bytes)
{
    if (bytes == 0)
        return;
    if (client->stream->out.length == 0 && bytes == client->kept.length) {
        swap_queues(client);
    } else if (bytes == client->kept.length && bytes > BUFFER_SMALL_TRANSFER) {
        byte_queue_join(&client->stream->out, &client->kept);
    } else {
        while (bytes > 0) {
            struct byte_cursor cursor = byte_queue_seek(&client->kept, 0);
            struct bytes piece = byte_cursor_next(&cursor, bytes);
            client_append(core, client, &client->stream->out, piece);
            byte_queue_drop(&client->kept, piece.length);
            bytes -= piece.length;
        }
    }
    core->transport->ops->send(core->transport, client->stream);
}

static void update_client(struct shard *shard, struct hold *hold)
{
    struct client *client = hold->client;
    bool is_parked = hold->parked_slot != NO_SLOT;
    client->awaits = hold->need_count > 0 || hold->is_doomed;
    client->held = is_parked || hold->is_doomed || client->kept.length >= CLIENT_OUTPUT_LIMIT;
    set_listed(shard, hold, client->awaits || is_parked);
}

static uint64_t take(_Atomic uint64_t *value)
{
    uint64_t old = atomic_load_explicit(value, memory_order_relaxed);
    atomic_store_explicit(value, 0, memory_order_relaxed);
    return old;
}

static void add_need(struct hold *hold, size_t bytes)
{
    bool is_new = atomic_load_explicit(&hold->stores, memory_order_relaxed) != 0;
    uint64_t since = take(&hold->since);
    if (is_new && hold->need_count < HOLD_MAX_NEEDS)
        hold->needs[hold->need_count++] = (struct need){.since = since};
    struct need *need = &hold->needs[hold->need_count - 1];
    uint64_t stamp = take(&hold->stamp);
    need->stores |= take(&hold->stores);
    need->feeds |= take(&hold->feeds);
    need->stamp = MAX(need->stamp, stamp);
    need->bytes += bytes;
}

void holding_end_turn(struct core_role *role, struct client *client, size_t written)
{
    struct hold *hold = client->role_state;
    swap_queues(client);
    if (hold->need_count > 0 || atomic_load_explicit(&hold->stores, memory_order_relaxed) != 0)
        add_need(hold, written);
    else if (!hold->is_doomed)
        release(role->core, client, written);
    if (hold->parked_slot == NO_SLOT)
        hold->delayed_since_ns = 0;
    // Only a request that runs on its own core can wait, and a proxy's are refused instead.
    client->stays = !peer_is_proxy(client->session.peer_kind) || hold->has_overfilled ||
                    hold->parked_slot != NO_SLOT;
    atomic_store_explicit(&hold->has_overfilled, false, memory_order_relaxed);
    update_client(shard_of_role(role), hold);
}

// Sets `is_doomed` if it never will be. Adds the stores that it waits for to `unsent`.
static bool is_met(const struct replica *replica, struct hold *hold, struct need *need,
                   store_set *unsent)
{
    *unsent |= need->stores;
    bool is_all_met = true;
    FOR_EACH_STORE (owner, need->stores) {
        FOR_EACH_FEED(index, need->feeds)
        {
            const struct feed *feed = &replica->shards[owner]->feeds[index];
            is_all_met &=
                atomic_load_explicit(&feed->oldest_stamp, memory_order_acquire) > need->stamp;
            if (atomic_load_explicit(&feed->failed_stamp, memory_order_relaxed) > need->since)
                hold->is_doomed = true;
        }
    }
    return is_all_met && !hold->is_doomed;
}

static bool release_met(struct shard *shard, struct hold *hold, store_set *unsent)
{
    unsigned met = 0;
    size_t bytes = 0;
    while (met < hold->need_count && is_met(shard->replica, hold, &hold->needs[met], unsent))
        bytes += hold->needs[met++].bytes;
    if (met < hold->need_count)
        *unsent |= hold->needs[hold->need_count - 1].stores;
    if (met == 0)
        return false;
    hold->need_count -= met;
    memmove(hold->needs, hold->needs + met, hold->need_count * sizeof(*hold->needs));
    // To find buffers, others may be reset, but not a client that is running.
    enum client_state state = hold->client->state;
    hold->client->state = CLIENT_RUNNING;
    release(hold->core, hold->client, bytes);
    hold->client->state = state;
    return true;
}

static bool unpark(struct shard *shard, struct hold *hold)
{
    struct core *core = hold->core;
    if (hold->parked_slot == NO_SLOT || core->now_ns < hold->retry_ns)
        return false;
    struct shard *owner = shard_of_slot(shard->replica, hold->parked_slot);
    stores_hold(core, (store_set)1 << owner->index);
    enum obstacle obstacle = slot_obstacle(owner, &shard->replica->slots[hold->parked_slot],
                                           hold->is_parked_write, core->now_ns);
    bool is_refused =
        obstacle == OBSTACLE_ELSEWHERE || hold_is_overdue(hold) ||
        (obstacle == OBSTACLE_NO_LEASE && hold->client->session.peer_kind != PEER_NONE);
    hold->retry_ns = core->now_ns + RETRY_NS;
    if (obstacle != OBSTACLE_NONE && !is_refused)
        return false;
    hold->parked_slot = NO_SLOT;
    return true;
}

// The client cannot be told whether its writes will last, so it is told nothing.
static void abandon(struct shard *shard, struct hold *hold)
{
    counter_add(&shard->statistics.repl_abandoned_clients, 1);
    byte_queue_clear(&hold->client->kept);
    hold->client->session.closing = true;
    hold->need_count = 0;
    hold->parked_slot = NO_SLOT;
    hold->is_doomed = false;
}

// Another core's log goes out only when that core looks at it.
static void wake_senders(struct shard *shard, store_set stores)
{
    struct core *core = shard->role.core;
    FOR_EACH_STORE (owner, stores & ~core_home(core)) {
        if (atomic_load_explicit(&shard->replica->shards[owner]->is_stirred, memory_order_relaxed))
            core_wake(core, owner);
    }
}

bool holding_poll(struct shard *shard)
{
    bool has_worked = false;
    store_set unsent = 0;
    // Making room for one client's replies may close another, so each is taken out in its turn.
    LIST_HEAD(, hold) due = {LIST_FIRST(&shard->waiting_holds)};
    atomic_store_explicit(&shard->is_holding, !LIST_EMPTY(&due), memory_order_relaxed);
    if (LIST_EMPTY(&due))
        return false;
    LIST_FIRST(&due)->peers.le_prev = &LIST_FIRST(&due);
    LIST_INIT(&shard->waiting_holds);
    for (struct hold *hold; (hold = LIST_FIRST(&due)) != NULL;) {
        struct client *client = hold->client;
        set_listed(shard, hold, false);
        bool has_changed = release_met(shard, hold, &unsent);
        has_changed |= unpark(shard, hold) || hold->is_doomed;
        if (hold->is_doomed)
            abandon(shard, hold);
        update_client(shard, hold);
        if (has_changed && (client->state == CLIENT_IDLE || client->state == CLIENT_BLOCKED ||
                            client->session.closing || client->broken))
            client_settle(hold->core, client, false);
        has_worked |= has_changed;
    }
    stores_release(shard->role.core);
    wake_senders(shard, unsent);
    return has_worked;
}
