#include "store/reclaim.h"

#include "store/heat.h"

#define NODES_PER_SLICE 256
#define EVICTION_SAMPLES 48
// At most one sampled key in this many is evicted.
#define EVICTION_ODDS 12
#define EVICTION_ROUNDS_PER_SLICE 16
// The store counts as full when it has no more than this free, beyond the least reservation.
#define FULL_MARGIN (4 * STORE_SHRINK_MARGIN)

#define SWEEP_INTERVAL_MS 2
#define SEGMENTS_PER_SWEEP 128
// The sweep goes on without a pause while it finds at least one key in this many expired.
#define SWEEP_ODDS 16

void key_pin(const struct key *key, size_t bytes)
{
    struct store *store = key->store;
    struct entry *entry = index_find(&store->index, key->hash, key->name);
    if (entry == NULL || entry->pinned)
        return;
    entry->pinned = true;
    store->pinned_count++;
    // Measuring is slow, and pays only where much could be evicted in vain.
    if (bytes / ARENA_PAGE_SIZE > store->arena.page_count / 32)
        store->pinned_bytes += store_entry_size(store, entry);
}

void key_unpin(const struct key *key)
{
    struct entry *entry = index_find(&key->store->index, key->hash, key->name);
    if (entry != NULL)
        entry->pinned = false;
    key->store->pinned_count = 0;
    key->store->pinned_bytes = 0;
}

static void piece_moved(void *context, enum arena_family family, void *from, void *to)
{
    struct store *store = context;
    if (family == ARENA_NODE) {
        node_moved(&store->arena, from, to);
        if (store->staged == arena_ref_of(&store->arena, from))
            store->staged = arena_ref_of(&store->arena, to);
    } else if (family == ARENA_SEGMENT) {
        index_segment_moved(&store->index, to);
    } else {
        struct entry *entry = to;
        index_replace(&store->index, store_key_of(store, entry).hash, from, entry);
        if (entry->rooted && *entry->root != 0)
            node_attach(&store->arena, entry, entry->root, node_at(&store->arena, *entry->root));
    }
}

// One step that loses no key. False if there is none to take.
static bool tidy(struct store *store)
{
    if (store->arena.garbage == 0)
        return arena_compact(&store->arena, piece_moved, store);
    node_collect(&store->arena, NODES_PER_SLICE);
    return true;
}

static void drop(struct store *store, struct entry *entry)
{
    ++*(store_has_expired(store, entry) ? &store->totals.expired : &store->totals.evicted);
    struct key key = store_key_of(store, entry);
    key_remove(&key);
}

// 0 for a key that must stay.
static unsigned eviction_rank(const struct store *store, const struct entry *entry)
{
    if (entry->pinned)
        return 0;
    return store_has_expired(store, entry) ? UINT32_MAX
                                           : 1 + heat_coldness(entry, store->heat_clock);
}

// Evicts the coldest of the next few keys, until no more than `target_bytes` are in use.
static bool evict(struct store *store, size_t target_bytes)
{
    if (store->index.count == store->pinned_count)
        return false;
    struct entry *entries[EVICTION_SAMPLES + INDEX_BUCKET_SLOTS];
    size_t count = 0;
    // The hand stops at the end of its lap, so that no key is listed twice.
    do
        count += index_sample(&store->index, &store->eviction_hand, entries + count);
    while (count < EVICTION_SAMPLES && store->eviction_hand != 0);
    // The few at the end of a lap are a poor sample, but may be the only ones that are not pinned.
    if (count < EVICTION_ODDS && count < store->index.count && store->pinned_count == 0)
        return true;

    unsigned ranks[COUNT_OF(entries)];
    for (size_t i = 0; i < count; i++)
        ranks[i] = eviction_rank(store, entries[i]);
    for (size_t victims = MAX(count / EVICTION_ODDS, 1); victims > 0; victims--) {
        size_t coldest = 0;
        for (size_t i = 1; i < count; i++)
            coldest = ranks[i] > ranks[coldest] ? i : coldest;
        if (count == 0 || ranks[coldest] == 0)
            break;
        ranks[coldest] = 0;
        drop(store, entries[coldest]);
        if (store->arena.used_bytes <= target_bytes || store->arena.garbage != 0)
            break;
    }
    return true;
}

// Removes the expired keys of the next segment that may have any. True if it had many.
static bool sweep(struct store *store)
{
    struct segment *segment = NULL;
    for (size_t left = MIN(store->index.segment_count, SEGMENTS_PER_SWEEP);
         segment == NULL || segment->earliest_expiry >= store->now_ms; left--) {
        if (left == 0)
            return false;
        segment = index_segment(&store->index, store->expiry_hand);
        store->expiry_hand = segment_end(segment);
    }

    struct entry *entries[INDEX_SEGMENT_SLOTS];
    size_t count = index_list(&store->index, segment, entries);
    size_t expired = 0;
    segment->earliest_expiry = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        if (store_has_expired(store, entries[i]))
            entries[expired++] = entries[i];
        else if (entries[i]->expires)
            segment->earliest_expiry = MIN(segment->earliest_expiry, entry_expiry(entries[i]));
    }
    // Removal may merge the segment away, so it comes last.
    for (size_t i = 0; i < expired; i++)
        drop(store, entries[i]);
    return expired * SWEEP_ODDS >= count;
}

bool store_make_room(struct store *store, size_t bytes, bool may_evict)
{
    struct arena *arena = &store->arena;
    size_t needed = arena_pages_for(bytes);
    size_t kept =
        arena->first_page + arena->lent_page_count + store->pinned_bytes / ARENA_PAGE_SIZE;
    if (needed + kept >= arena->page_count)
        return false;
    // A little extra, so that the next write of this size need not come here.
    size_t wanted = needed + MIN((needed - arena_pages_for(0)) / 8, 64);
    while (arena->free_page_count < wanted) {
        size_t shortfall = (wanted - arena->free_page_count) * ARENA_PAGE_SIZE;
        size_t target = arena->used_bytes - MIN(shortfall, arena->used_bytes);
        if (!tidy(store) && !(may_evict && evict(store, target)))
            break;
    }
    store->full_at_bytes = arena->used_bytes;
    return arena->free_page_count >= needed;
}

static bool keep_room(struct store *store, bool may_evict)
{
    struct arena *arena = &store->arena;
    if (arena->free_page_count >= arena_pages_for(FULL_MARGIN)) {
        store->full_at_bytes = arena->used_bytes;
        return false;
    }
    if (tidy(store))
        return true;
    // A few huge keys are not evicted for the sake of room that no write has asked for yet.
    for (int i = 0; i < EVICTION_ROUNDS_PER_SLICE; i++) {
        if (arena->used_bytes <= store->full_at_bytes || store->index.count < EVICTION_SAMPLES ||
            !may_evict || arena->garbage != 0 || !evict(store, store->full_at_bytes))
            return false;
    }
    return true;
}

bool store_maintain(struct store *store, bool may_evict)
{
    node_collect(&store->arena, NODES_PER_SLICE);
    bool more = keep_room(store, may_evict);
    if (store->expiring_count > 0 && store->now_ms >= store->next_sweep_ms) {
        bool found_many = sweep(store);
        store->next_sweep_ms = found_many ? 0 : store->now_ms + SWEEP_INTERVAL_MS;
        more |= found_many;
    }
    return more || store->arena.garbage != 0;
}
