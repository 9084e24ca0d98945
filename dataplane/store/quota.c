#include "store/quota.h"

#include "store/eviction.h"
#include "store/flush.h"

// Stores count as equally cold within this many ticks.
#define COLDNESS_TOLERANCE (HEAT_TICKS_PER_TURNOVER / 4)
// A write evicts up to this much more than it needs, so that the next few need not.
#define MOST_EXTRA_ROOM ((size_t)8 << 10)
#define ROUNDS_PER_SLICE 16

static const struct keyspace *sibling(const struct keyspace *keyspace, unsigned number)
{
    return &keyspace->store->siblings[number]->keyspaces[keyspace->tenant];
}

static size_t counted_bytes(const struct keyspace *keyspace)
{
    size_t bytes = keyspace_bytes(keyspace);
    size_t staged = counter_read(&keyspace->quota.staged);
    return bytes - MIN(staged, bytes);
}

static void unsettle(struct store *store, unsigned tenant)
{
    _Atomic uint64_t *word = &store->unsettled[tenant / 64];
    if (!(*word >> tenant % 64 & 1))
        atomic_fetch_or(word, UINT64_C(1) << tenant % 64);
}

static void unsettle_siblings(const struct keyspace *keyspace)
{
    for (unsigned i = 0; i < keyspace->store->sibling_count; i++)
        unsettle(keyspace->store->siblings[i], keyspace->tenant);
}

size_t quota_used(const struct keyspace *keyspace)
{
    size_t used = 0;
    for (unsigned i = 0; i < keyspace->store->sibling_count; i++)
        used += counted_bytes(sibling(keyspace, i));
    return used;
}

// A node gets a slot's keys before its map says so, and keeps them for a while after. The limit
// follows the map, so it must stretch to those, or a move would evict keys.
static size_t charged_bytes(const struct keyspace *keyspace)
{
    uint64_t held = 0;
    for (unsigned i = 0; i < keyspace->store->sibling_count; i++)
        held += counter_read(&keyspace->store->siblings[i]->held_slots);
    size_t used = quota_used(keyspace);
    return held > keyspace->quota.slots ? used * keyspace->quota.slots / held : used;
}

// Every store derives the same clock, so that their keys' heat can be compared.
static uint64_t follow_clock(struct keyspace *keyspace)
{
    const struct store *store = keyspace->store;
    uint64_t written = 0;
    for (unsigned i = 0; i < store->sibling_count; i++)
        written += counter_read(&sibling(keyspace, i)->account.allocated_bytes);
    uint64_t capacity = (uint64_t)store->arena.page_count * ARENA_PAGE_SIZE * store->sibling_count;
    uint64_t tick = MIN(keyspace->quota.limit, capacity) / HEAT_TICKS_PER_TURNOVER + 1;
    keyspace->quota.heat_clock = written / tick;
    return tick;
}

void keyspace_set_quota(struct keyspace *keyspace, uint64_t limit)
{
    keyspace->store->limited_count += (limit != 0) - (keyspace->quota.limit != 0);
    FIELD_SHOW(keyspace->quota.limit, limit);
    keyspace->quota.next_review = 0;
    if (limit != 0) {
        follow_clock(keyspace);
        unsettle(keyspace->store, keyspace->tenant);
    }
}

bool quota_review(struct keyspace *keyspace, size_t growth)
{
    struct quota_share *quota = &keyspace->quota;
    uint64_t tick = follow_clock(keyspace);
    size_t used = charged_bytes(keyspace) + growth;
    uint64_t left = quota->limit - MIN(used, quota->limit);
    quota->next_review = counter_read(&keyspace->account.allocated_bytes) +
                         MIN(left, tick) / keyspace->store->sibling_count;
    // The write may add more than it was thought to.
    unsettle(keyspace->store, keyspace->tenant);
    return used <= quota->limit;
}

// How cold a key must be to go from this store, rather than one from another.
static unsigned least_coldness(const struct keyspace *keyspace)
{
    unsigned coldest = 0;
    for (unsigned i = 0; i < keyspace->store->sibling_count; i++) {
        const struct keyspace *other = sibling(keyspace, i);
        if (other == keyspace || keyspace_peek_count(other) == 0)
            continue;
        uint64_t offer = counter_read(&other->quota.coldest);
        if (offer == 0)
            return UINT32_MAX - 1;
        struct entry offered = {.heat = offer - 1};
        coldest = MAX(coldest, heat_coldness(&offered, keyspace->quota.heat_clock));
    }
    return coldest - MIN(coldest, COLDNESS_TOLERANCE);
}

// The keys of an emptied slot count until they are purged, and no live key may go for their sake.
static bool awaits_purge(const struct keyspace *keyspace)
{
    for (unsigned i = 0; i < keyspace->store->sibling_count; i++) {
        if (FIELD_PEEK(sibling(keyspace, i)->void_count) > 0)
            return true;
    }
    return false;
}

// One step toward `bytes` less. `growth` is about to be added here.
static enum eviction shrink(struct keyspace *keyspace, size_t bytes, size_t growth)
{
    if (keyspace->account.garbage != 0) {
        node_collect(&keyspace->store->arena, &keyspace->account, NODES_PER_SLICE);
        return EVICTION_GOES_ON;
    }
    bool is_over_alone = counted_bytes(keyspace) + growth > keyspace->quota.limit;
    return keyspace_evict(keyspace, bytes, is_over_alone ? 0 : least_coldness(keyspace));
}

bool quota_holds(struct keyspace *keyspace, size_t leaving)
{
    while (charged_bytes(keyspace) > keyspace->quota.limit + leaving) {
        if (keyspace->account.garbage == 0)
            return awaits_purge(keyspace);
        node_collect(&keyspace->store->arena, &keyspace->account, NODES_PER_SLICE);
    }
    return true;
}

bool quota_make_room(struct keyspace *keyspace, size_t growth, bool replaces, bool may_evict)
{
    uint64_t limit = keyspace->quota.limit;
    if (growth > limit)
        return false;
    if (awaits_purge(keyspace))
        return true;
    if (replaces)
        growth -= MIN(growth, keyspace->store->pinned_bytes);
    size_t extra = may_evict ? MIN(limit / 256, MOST_EXTRA_ROOM) : 0;
    // Far over a lowered quota, a write pays only for itself.
    size_t enough = counted_bytes(keyspace) - MIN(counted_bytes(keyspace), growth + extra + 1);
    for (size_t wanted; (wanted = charged_bytes(keyspace) + growth + extra) > limit;) {
        if (!may_evict && keyspace->account.garbage == 0)
            return false;
        if (may_evict && counted_bytes(keyspace) <= enough)
            break;
        if (shrink(keyspace, wanted - limit, growth) != EVICTION_GOES_ON) {
            unsettle_siblings(keyspace);
            return counted_bytes(keyspace) + growth <= limit;
        }
    }
    return true;
}

// A tenant's only key is kept, though it can grow no more.
static bool is_spared(const struct keyspace *keyspace, size_t used)
{
    size_t count = 0;
    for (unsigned i = 0; i < keyspace->store->sibling_count; i++)
        count += keyspace_peek_count(sibling(keyspace, i));
    return count == 0 || (count == 1 && used / 2 <= keyspace->quota.limit);
}

static bool is_over(const struct keyspace *keyspace, size_t *excess)
{
    size_t used = charged_bytes(keyspace);
    *excess = used - keyspace->quota.limit;
    return keyspace->quota.limit != 0 && used > keyspace->quota.limit && !is_spared(keyspace, used);
}

bool quotas_maintain(struct store *store)
{
    if (store->limited_count == 0)
        return false;
    struct tenant_set unsettled;
    for (size_t i = 0; i < COUNT_OF(unsettled.words); i++)
        unsettled.words[i] =
            store->unsettled[i] != 0 ? atomic_exchange(&store->unsettled[i], 0) : 0;

    unsigned rounds = 0;
    while (rounds < ROUNDS_PER_SLICE && tenant_set_next(&unsettled, 0) < TENANT_MAX_COUNT) {
        store->trimmed_tenant = tenant_set_after(&unsettled, store->trimmed_tenant);
        struct keyspace *keyspace = &store->keyspaces[store->trimmed_tenant];
        size_t excess;
        if (awaits_purge(keyspace)) {
            unsettle(store, keyspace->tenant);
        } else if (is_over(keyspace, &excess)) {
            unsettle_siblings(keyspace);
            follow_clock(keyspace);
            rounds++;
            if (shrink(keyspace, excess, 0) == EVICTION_GOES_ON)
                continue;
        }
        tenant_set_remove(&unsettled, keyspace->tenant);
    }
    FOR_EACH_TENANT (tenant, &unsettled)
        unsettle(store, tenant);
    return rounds == ROUNDS_PER_SLICE;
}
