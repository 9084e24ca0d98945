#include "store/flush.h"

#define FOR_EACH_FLUSHED(keys, store)                                              \
    for (struct flushed_keys * (keys) = next_flushed(store, NULL); (keys) != NULL; \
         (keys) = next_flushed(store, keys))

_Static_assert(STORE_MAX_FLUSHED == 64, "each has a bit in one word");

static struct flushed_keys *next_flushed(struct store *store, const struct flushed_keys *last)
{
    uint64_t rest = store->flushed_set;
    if (last != NULL)
        rest &= ~UINT64_C(1) << (last - store->flushed);
    return rest != 0 ? &store->flushed[__builtin_ctzll(rest)] : NULL;
}

static struct flushed_keys *smallest_flushed(struct store *store)
{
    struct flushed_keys *smallest = NULL;
    FOR_EACH_FLUSHED (keys, store) {
        if (smallest == NULL ||
            counter_read(&keys->account.used_bytes) < counter_read(&smallest->account.used_bytes))
            smallest = keys;
    }
    return smallest;
}

static void forget_flushed(struct store *store, struct flushed_keys *keys)
{
    index_reset(&keys->index, store->blank);
    store->flushed_set &= ~(UINT64_C(1) << (keys - store->flushed));
}

bool store_collect(struct store *store)
{
    if (!arena_has_garbage(&store->arena))
        return false;
    node_collect(&store->arena, LIST_FIRST(&store->arena.littered), NODES_PER_SLICE);
    return true;
}

static void drain(struct store *store, struct flushed_keys *keys)
{
    struct arena_account *current = store->arena.account;
    store->arena.account = &keys->account;
    struct entry *entries[INDEX_DRAINED_BUCKETS * INDEX_BUCKET_SLOTS];
    size_t count = index_drain(&keys->index, &keys->position, entries);
    for (size_t i = 0; i < count; i++)
        store_free_entry(store, entries[i]);
    store->arena.account = current;
}

bool store_free_flushed(struct store *store)
{
    struct flushed_keys *keys = smallest_flushed(store);
    if (keys == NULL)
        return false;
    if (keys->account.garbage != 0)
        node_collect(&store->arena, &keys->account, NODES_PER_SLICE);
    else if (keys->index.segment_count > 0)
        drain(store, keys);
    if (counter_read(&keys->account.used_bytes) == 0)
        forget_flushed(store, keys);
    return true;
}

static bool is_alone(const struct keyspace *keyspace)
{
    struct store *store = keyspace->store;
    size_t bytes = keyspace_bytes(keyspace);
    FOR_EACH_FLUSHED (keys, store)
        bytes += counter_read(&keys->account.used_bytes);
    return bytes == store->arena.used_bytes;
}

static void set_aside(struct keyspace *keyspace)
{
    struct store *store = keyspace->store;
    while (!store_can_flush(store))
        store_free_flushed(store);
    struct flushed_keys *keys = &store->flushed[__builtin_ctzll(~store->flushed_set)];
    store->flushed_set |= UINT64_C(1) << (keys - store->flushed);
    *keys = (struct flushed_keys){.account.garbage = keyspace->account.garbage};
    counter_set(&keys->account.used_bytes, keyspace_bytes(keyspace));
    index_move(&keyspace->index, &keys->index, store->blank);
    if (keys->account.garbage != 0) {
        LIST_REMOVE(&keyspace->account, peers);
        LIST_INSERT_HEAD(&store->arena.littered, &keys->account, peers);
    }
}

void keyspace_flush(struct keyspace *keyspace)
{
    struct store *store = keyspace->store;
    keyspace->flush_count++;
    if (store->observer != NULL)
        store->observer->reset(store->observer, keyspace);
    if (store->stager == keyspace) {
        keyspace_enter(keyspace);
        node_discard(&store->arena, store->staged);
        store->staged = 0;
        counter_set(&keyspace->quota.staged, 0);
    }
    if (is_alone(keyspace)) {
        FOR_EACH_FLUSHED (keys, store)
            forget_flushed(store, keys);
        index_reset(&keyspace->index, store->blank);
        arena_reset(&store->arena);
    } else if (keyspace_bytes(keyspace) > 0) {
        set_aside(keyspace);
    }
    counter_set(&keyspace->account.used_bytes, 0);
    keyspace->account.garbage = 0;
    counter_set(&keyspace->quota.coldest, 0);
    store->expiring_count -= keyspace->expiring_count;
    keyspace->expiring_count = 0;
    tenant_set_remove(&store->occupied, keyspace->tenant);
}

static bool may_hold(const struct flushed_keys *keys, unsigned tenant, uint64_t hash)
{
    return keys->index.tenant == tenant && keys->index.segment_count > 0 && hash >= keys->position;
}

struct index *store_index_of_entry(struct store *store, uint64_t hash, const struct entry *entry,
                                   const struct entry *copy)
{
    FOR_EACH_FLUSHED (keys, store) {
        if (may_hold(keys, entry_tenant(copy), hash) && index_holds(&keys->index, hash, entry))
            return &keys->index;
    }
    return &store->keyspaces[entry_tenant(copy)].index;
}

struct index *store_index_of_segment(struct store *store, const struct segment *segment,
                                     const struct segment *copy)
{
    FOR_EACH_FLUSHED (keys, store) {
        if (may_hold(keys, copy->tenant, copy->first_hash) &&
            index_segment(&keys->index, copy->first_hash) == segment)
            return &keys->index;
    }
    return &store->keyspaces[copy->tenant].index;
}
