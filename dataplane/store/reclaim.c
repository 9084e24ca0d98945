#include "store/reclaim.h"

#include "store/quota.h"

#define EVICTION_ROUNDS_PER_SLICE 16
// The store counts as full when it has no more than this free, beyond the least reservation.
#define FULL_MARGIN (4 * STORE_SHRINK_MARGIN)

#define SWEEP_INTERVAL_MS 2
#define SEGMENTS_PER_SWEEP 128
// The sweep goes on without a pause while it finds at least one key in this many expired.
#define SWEEP_ODDS 16

// What buffers and tenants without a quota may take, however the quotas add up.
#define UNCLAIMED_SHARE 16
#define LEAST_UNCLAIMED ((size_t)2 << 20)
#define FLUSHED_SLICES 4
#define PINNED_SLACK ((size_t)8 * ARENA_PAGE_SIZE)

static void piece_moved(void *context, enum arena_family family, void *from, void *to)
{
    struct store *store = context;
    if (family == ARENA_NODE) {
        node_moved(&store->arena, from, to);
        if (store->staged == arena_ref_of(&store->arena, from))
            store->staged = arena_ref_of(&store->arena, to);
    } else if (family == ARENA_SEGMENT) {
        index_segment_moved(store_index_of_segment(store, from, to), to);
    } else {
        struct entry *entry = to;
        uint64_t hash = index_hash(store->seed, entry_key(entry));
        index_replace(store_index_of_entry(store, hash, from, entry), hash, from, entry);
        if (entry->rooted && *entry->root != 0)
            node_attach(&store->arena, entry, entry->root, node_at(&store->arena, *entry->root));
    }
}

static bool purge(struct store *store, bool must_pay)
{
    return store->observer != NULL && store->observer->purge(store->observer, must_pay);
}

// One step that loses no key. False if there is none to take.
static bool tidy(struct store *store)
{
    return store_collect(store) || arena_compact(&store->arena, piece_moved, store) ||
           store_free_flushed(store) || purge(store, true);
}

// The next segment that may have expired keys, or NULL. Keyspaces take turns.
static struct segment *find_due_segment(struct store *store)
{
    struct keyspace *keyspace = NULL;
    for (size_t left = SEGMENTS_PER_SWEEP, left_here = 0; left > 0; left--) {
        if (left_here == 0) {
            store->swept_tenant = tenant_set_after(&store->occupied, store->swept_tenant);
            if (keyspace == &store->keyspaces[store->swept_tenant])
                break;
            keyspace = &store->keyspaces[store->swept_tenant];
            left_here = keyspace->expiring_count > 0 ? keyspace->index.segment_count : 1;
        }
        struct segment *segment = index_segment(&keyspace->index, keyspace->expiry_hand);
        keyspace->expiry_hand = segment_end(segment);
        left_here--;
        if (segment->earliest_expiry < store->now_ms)
            return segment;
    }
    return NULL;
}

// Removes the expired keys of the next segment that may have any. True if it had many.
static bool sweep(struct store *store)
{
    struct segment *segment = find_due_segment(store);
    if (segment == NULL)
        return false;
    struct keyspace *keyspace = &store->keyspaces[segment->tenant];
    struct entry *entries[INDEX_SEGMENT_SLOTS];
    size_t count = index_list(&keyspace->index, segment, entries);
    size_t expired = 0;
    segment->earliest_expiry = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        if (store_has_expired(store, entries[i]) && store_leads(store, entries[i]))
            entries[expired++] = entries[i];
        else if (entries[i]->expires)
            segment->earliest_expiry = MIN(segment->earliest_expiry, entry_expiry(entries[i]));
    }
    // Removal may merge the segment away, so it comes last.
    for (size_t i = 0; i < expired; i++)
        keyspace_drop(keyspace, entries[i]);
    return expired * SWEEP_ODDS >= count;
}

// What tenants with quotas keep when others need `bytes` more.
static size_t guarded_bytes(const struct store *store, size_t bytes)
{
    const struct arena *arena = &store->arena;
    size_t claimed = store->limited_count > 0 ? store_claimed_bytes(store) : 0;
    size_t buffer_pages = arena->lent_page_count - arena->given_page_count;
    size_t unclaimed = arena->used_bytes - claimed + buffer_pages * ARENA_PAGE_SIZE + bytes;
    size_t allowed = (size_t)arena->page_count * ARENA_PAGE_SIZE / UNCLAIMED_SHARE;
    return unclaimed > MAX(allowed, LEAST_UNCLAIMED) ? claimed : 0;
}

static bool could_fit(const struct store *store, size_t bytes, size_t guarded)
{
    const struct arena *arena = &store->arena;
    size_t kept = store->pinned_bytes + (bytes > LEAST_UNCLAIMED ? guarded : 0);
    return arena_pages_for(bytes) + kept / ARENA_PAGE_SIZE <
           arena->page_count - arena->first_page - arena->lent_page_count;
}

bool keyspace_could_fit(const struct keyspace *keyspace, size_t bytes)
{
    const struct store *store = keyspace->store;
    return could_fit(store, bytes, keyspace->quota.limit != 0 ? 0 : guarded_bytes(store, bytes));
}

static bool make_room(struct store *store, size_t bytes, bool may_evict, bool has_quota)
{
    struct arena *arena = &store->arena;
    size_t needed = arena_pages_for(bytes);
    size_t guarded = has_quota ? 0 : guarded_bytes(store, bytes);
    if (!could_fit(store, bytes, guarded))
        return false;
    // Pinned keys also hold parts of pages, so a close fit could fail after all others had gone.
    if (store->pinned_bytes > 0)
        may_evict &= could_fit(store, bytes + store->pinned_bytes / 64 + PINNED_SLACK, guarded);
    // A little extra, so that the next write of this size need not come here.
    size_t wanted = needed + MIN((needed - arena_pages_for(0)) / 8, 64);
    while (arena->free_page_count < wanted) {
        size_t shortfall = (wanted - arena->free_page_count) * ARENA_PAGE_SIZE;
        if (tidy(store) || (may_evict && store_evict(store, shortfall, guarded == 0)))
            continue;
        if (!may_evict || guarded == 0 || (guarded = guarded_bytes(store, bytes)) > 0)
            break;
    }
    store->full_at_bytes = arena->used_bytes;
    return arena->free_page_count >= needed;
}

bool store_make_room(struct store *store, size_t bytes, bool may_evict)
{
    return make_room(store, bytes, may_evict, false);
}

bool keyspace_make_room(struct keyspace *keyspace, size_t bytes, bool may_evict)
{
    return make_room(keyspace->store, bytes, may_evict, keyspace->quota.limit != 0);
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
    // Neither a few huge keys nor those within a quota go for room that no write has asked for yet.
    for (int i = 0; i < EVICTION_ROUNDS_PER_SLICE; i++) {
        if (arena->used_bytes <= store->full_at_bytes || !may_evict || arena_has_garbage(arena) ||
            !store_has_spare_keys(store) ||
            !store_evict(store, arena->used_bytes - store->full_at_bytes, false))
            return false;
    }
    return true;
}

bool store_maintain(struct store *store, bool may_evict)
{
    store_collect(store);
    for (int i = 0; i < FLUSHED_SLICES; i++)
        store_free_flushed(store);
    bool more = may_evict && quotas_maintain(store);
    more |= purge(store, false);
    more |= keep_room(store, may_evict);
    if (store->expiring_count > 0 && store->now_ms >= store->next_sweep_ms) {
        bool found_many = sweep(store);
        store->next_sweep_ms = found_many ? 0 : store->now_ms + SWEEP_INTERVAL_MS;
        more |= found_many;
    }
    return more || arena_has_garbage(&store->arena) || store->flushed_set != 0;
}
