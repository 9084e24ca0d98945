// A store of a given size for one test.
#pragma once

#include <stdio.h>

#include "base/region.h"
#include "store/reclaim.h"
#include "tests/unit/unit.h"

#define MB ((size_t)1 << 20)

static inline struct store *fixture_store(size_t size)
{
    void *memory = region_map(size);
    assert_non_null(memory);
    return store_create(memory, size, 42);
}

static inline void fixture_reserve(struct store *store, size_t bytes, bool may_evict)
{
    if (!arena_reserve(&store->arena, bytes)) {
        assert_true(store_make_room(store, bytes, may_evict));
        assert_true(arena_reserve(&store->arena, bytes));
    }
}

// Moves all that can be moved, by asking for every free byte.
static inline void fixture_compact(struct store *store)
{
    size_t pages = store->arena.page_count - store->arena.first_page - arena_pages_for(0) - 1;
    store_make_room(store, pages * ARENA_PAGE_SIZE / 9 * 8, false);
}

static inline struct key fixture_find(struct store *store, struct bytes name, enum key_use use)
{
    struct key key = keyspace_key(store->keyspaces, name);
    key_find(&key, use);
    return key;
}
