#include "store/flush.h"

static void keyspace_check(const struct keyspace *keyspace)
{
    const struct store *store = keyspace->store;
    index_check(&keyspace->index);
    size_t used_bytes = keyspace->index.segment_count * sizeof(struct segment);
    size_t expiring_count = 0;
    uint64_t position = 0;
    do {
        struct entry *entries[INDEX_SEGMENT_SLOTS];
        for (size_t i = index_scan(&keyspace->index, &position, entries); i-- > 0;) {
            const struct entry *entry = entries[i];
            CHECK(entry_tenant(entry) == keyspace->tenant);
            if (entry->rooted)
                node_tree_check(&store->arena, *entry->root, arena_ref_of(&store->arena, entry));
            used_bytes += store_entry_size(store, entry);
            expiring_count += entry->expires;
        }
    } while (position != 0);
    if (store->stager == keyspace)
        used_bytes += node_tree_size(&store->arena, store->staged);
    CHECK(used_bytes == keyspace_bytes(keyspace) && expiring_count == keyspace->expiring_count);
}

void store_check(struct store *store)
{
    while (store_collect(store) || store_free_flushed(store)) {
    }
    arena_check(&store->arena);
    size_t used_bytes = 0;
    size_t expiring_count = 0;
    for (unsigned tenant = 0; tenant < TENANT_MAX_COUNT; tenant++) {
        const struct keyspace *keyspace = &store->keyspaces[tenant];
        CHECK(tenant_set_has(&store->occupied, tenant) == (keyspace->index.segment_count > 0));
        if (keyspace->index.segment_count > 0 || keyspace_bytes(keyspace) > 0)
            keyspace_check(keyspace);
        used_bytes += keyspace_bytes(keyspace);
        expiring_count += keyspace->expiring_count;
    }
    CHECK(used_bytes == store->arena.used_bytes && expiring_count == store->expiring_count);
}
