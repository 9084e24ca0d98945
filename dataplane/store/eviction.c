#include "store/eviction.h"

#define EVICTION_SAMPLES 48
// At most one sampled key in this many is evicted.
#define EVICTION_ODDS 12
// What the hand takes from each key that it passes, while demand shifts.
#define SHIFT_COOLING (2U * HEAT_TICKS_PER_TURNOVER)
// Choosing a keyspace reads them all.
#define ROUNDS_PER_VICTIM 32
#define RANK_DEAD UINT32_MAX

void key_pin(const struct key *key, size_t bytes)
{
    struct store *store = key->store;
    struct entry *entry = index_find(&key->keyspace->index, key->hash, key->name);
    if (entry == NULL || entry->pinned || keyspace_is_void(key->keyspace, entry))
        return;
    entry->pinned = true;
    store->pinner = key->keyspace;
    store->pinned_count++;
    // Measuring is slow, and pays only where much could be evicted in vain.
    uint64_t limit = key->keyspace->quota.limit;
    if (bytes / ARENA_PAGE_SIZE > store->arena.page_count / 32 ||
        (limit != 0 && bytes > limit / 32))
        store->pinned_bytes += store_entry_size(store, entry);
}

void key_unpin(const struct key *key)
{
    struct entry *entry = index_find(&key->keyspace->index, key->hash, key->name);
    if (entry != NULL)
        entry->pinned = false;
    key->store->pinned_count = 0;
    key->store->pinned_bytes = 0;
}

void keyspace_drop(struct keyspace *keyspace, struct entry *entry)
{
    struct store *store = keyspace->store;
    struct arena_account *current = store->arena.account;
    struct key key = keyspace_key_of(keyspace, entry);
    if (entry->was_read && !store_has_expired(store, entry) && !keyspace_is_void(keyspace, entry))
        ghosts_add(&store->ghosts, key.hash, keyspace_heat_clock(keyspace));
    key_drop(&key);
    store->arena.account = current;
}

static size_t pinned_count(const struct keyspace *keyspace)
{
    return keyspace->store->pinner == keyspace ? keyspace->store->pinned_count : 0;
}

// 0 for a key that must stay.
static unsigned eviction_rank(const struct keyspace *keyspace, const struct entry *entry)
{
    if (entry->pinned)
        return 0;
    bool has_expired =
        store_has_expired(keyspace->store, entry) && entry_expiry(entry) != EXPIRY_UNFINISHED;
    if (has_expired || keyspace_is_void(keyspace, entry))
        return RANK_DEAD;
    unsigned clock = keyspace_heat_clock(keyspace);
    unsigned coldness = heat_coldness(entry, clock);
    return 1 + coldness - (heat_is_in_grace(entry, clock) ? HEAT_MAX_LEAD - HEAT_GRACE : 0);
}

// Tells the other stores how cold a key this one has, as the heat that its rank stands for.
static void offer(struct keyspace *keyspace, const struct entry *entry, unsigned rank)
{
    struct entry offered = {.heat = entry->heat};
    if (rank != RANK_DEAD)
        offered.heat = keyspace_heat_clock(keyspace) + HEAT_MAX_LEAD - (rank - 1);
    counter_set(&keyspace->quota.coldest, 1 + offered.heat);
}

enum eviction keyspace_evict(struct keyspace *keyspace, size_t bytes, unsigned least_coldness)
{
    const struct index *index = &keyspace->index;
    if (index->count == pinned_count(keyspace))
        return EVICTION_NO_KEYS;
    struct entry *entries[EVICTION_SAMPLES + INDEX_BUCKET_SLOTS];
    size_t count = 0;
    // The hand stops at the end of its lap, so that no key is listed twice.
    do
        count += index_sample(index, &keyspace->eviction_hand, entries + count);
    while (count < EVICTION_SAMPLES && keyspace->eviction_hand != 0);
    // The few at the end of a lap are a poor sample, but may be the only ones that are not pinned.
    if (count < EVICTION_ODDS && count < index->count && pinned_count(keyspace) == 0)
        return EVICTION_GOES_ON;

    unsigned clock = keyspace_heat_clock(keyspace);
    if (demand_has_shifted(&keyspace->demand, counter_read(&keyspace->totals.hits), clock)) {
        for (size_t i = 0; i < count; i++)
            heat_lower(entries[i], clock, SHIFT_COOLING);
    }
    unsigned ranks[COUNT_OF(entries)];
    for (size_t i = 0; i < count; i++)
        ranks[i] = eviction_rank(keyspace, entries[i]);
    size_t bytes_before = keyspace_bytes(keyspace);
    for (size_t evicted = 0; evicted < MAX(count / EVICTION_ODDS, 1); evicted++) {
        size_t coldest = 0;
        for (size_t i = 1; i < count; i++)
            coldest = ranks[i] > ranks[coldest] ? i : coldest;
        if (count == 0 || ranks[coldest] == 0)
            break;
        if (evicted == 0)
            offer(keyspace, entries[coldest], ranks[coldest]);
        if (ranks[coldest] <= least_coldness)
            return evicted == 0 ? EVICTION_TOO_WARM : EVICTION_GOES_ON;
        ranks[coldest] = 0;
        keyspace_drop(keyspace, entries[coldest]);
        if (bytes_before - keyspace_bytes(keyspace) >= bytes || keyspace->account.garbage != 0)
            break;
    }
    return EVICTION_GOES_ON;
}

size_t store_claimed_bytes(const struct store *store)
{
    size_t bytes = 0;
    FOR_EACH_TENANT (tenant, &store->occupied) {
        if (store->keyspaces[tenant].quota.limit != 0)
            bytes += keyspace_bytes(&store->keyspaces[tenant]);
    }
    return bytes;
}

static bool yields_before(const struct keyspace *a, const struct keyspace *b)
{
    if ((a->quota.limit == 0) != (b->quota.limit == 0))
        return a->quota.limit == 0;
    return (double)keyspace_bytes(a) * (double)MAX(b->quota.limit, 1) >
           (double)keyspace_bytes(b) * (double)MAX(a->quota.limit, 1);
}

static void choose_victim(struct store *store)
{
    store->victim = NULL;
    FOR_EACH_TENANT (tenant, &store->occupied) {
        struct keyspace *keyspace = &store->keyspaces[tenant];
        if (keyspace->index.count > pinned_count(keyspace) &&
            (store->victim == NULL || yields_before(keyspace, store->victim)))
            store->victim = keyspace;
    }
    if (store->victim != NULL)
        store->victim_rounds = MIN(store->victim->index.count / 256, ROUNDS_PER_VICTIM);
}

static bool victim_has_keys(const struct store *store)
{
    return store->victim != NULL && store->victim->index.count > pinned_count(store->victim);
}

bool store_has_spare_keys(struct store *store)
{
    if (!victim_has_keys(store) || store->victim->quota.limit != 0 ||
        store->victim->index.count < EVICTION_SAMPLES)
        choose_victim(store);
    return store->victim != NULL && store->victim->quota.limit == 0 &&
           store->victim->index.count >= EVICTION_SAMPLES;
}

bool store_evict(struct store *store, size_t bytes, bool may_take_claimed)
{
    if (!victim_has_keys(store) || store->victim_rounds-- == 0 ||
        (store->victim->quota.limit != 0 && !may_take_claimed))
        choose_victim(store);
    return store->victim != NULL && (store->victim->quota.limit == 0 || may_take_claimed) &&
           keyspace_evict(store->victim, bytes, 0) == EVICTION_GOES_ON;
}
