// Lends a store's pages to a core's client buffers, so that one budget bounds both and buffers
// cost nothing while they are not needed. The caller holds the store.
#pragma once

#include "base/chunk_pool.h"
#include "store/store.h"

struct buffer_supply {
    struct chunk_pool pool;
    struct store *store;
    size_t kept_pages;    // the pool never gives these back
    size_t crowded_pages; // with more in use, large transfers take turns
    size_t max_pages;     // no large transfer may take the pool past this
    size_t least_free;    // since the last buffer_supply_trim
};

// A transfer of up to this many bytes is never made to wait for others.
#define BUFFER_SMALL_TRANSFER ((size_t)64 << 10)
// Input cannot be put off once it has come, so a larger one goes on only while this much is free.
#define BUFFER_BURST ((size_t)576 << 10) // 64 jumbo frames

void buffer_supply_init(struct buffer_supply *supply, struct store *store);

static inline size_t buffer_pages_for(size_t bytes)
{
    // A reply may leave the last bytes of each page unused.
    return (bytes + bytes / 16) / CHUNK_PAGE_CAPACITY + 1;
}

static inline bool buffer_supply_has(const struct buffer_supply *supply, size_t bytes)
{
    return supply->pool.free_page_count >= buffer_pages_for(bytes);
}

static inline bool buffer_supply_is_crowded(const struct buffer_supply *supply)
{
    return supply->pool.used_page_count > supply->crowded_pages;
}

// Sees that the pool has free pages for `bytes`. It may evict and move keys, as store_make_room.
bool buffer_supply_fill(struct buffer_supply *supply, size_t bytes, bool may_evict);
// Gives back some of the pages that have stayed free since the last call.
void buffer_supply_trim(struct buffer_supply *supply);
