#include "store/buffer_supply.h"

#include <sys/param.h>

#include "store/reclaim.h"

#define PAGES_PER_FILL 16
#define PAGES_PER_TRIM 1024

_Static_assert(CHUNK_PAGE_SIZE == ARENA_PAGE_SIZE, "a lent page is one chunk");

static void borrow(struct buffer_supply *supply, size_t pages)
{
    for (size_t i = 0; i < pages; i++)
        chunk_pool_add_pages(&supply->pool, arena_lend_page(&supply->store->arena),
                             CHUNK_PAGE_SIZE);
}

void buffer_supply_init(struct buffer_supply *supply, struct store *store)
{
    size_t pages = store->arena.free_page_count;
    *supply = (struct buffer_supply){
        .store = store,
        .kept_pages = MIN(MAX(pages / 128, 64), 512),
        .crowded_pages = pages / 8,
        .max_pages = pages / 2,
    };
    borrow(supply, supply->kept_pages);
}

bool buffer_supply_fill(struct buffer_supply *supply, size_t bytes, bool may_evict)
{
    supply->least_free = 0;
    if (buffer_supply_has(supply, bytes))
        return true;
    // Small transfers go on a little further, while the largest holders are dropped.
    size_t limit = supply->max_pages + (bytes <= BUFFER_SMALL_TRANSFER ? supply->max_pages / 4 : 0);
    if (supply->pool.used_page_count + buffer_pages_for(bytes) > limit)
        return false;
    size_t pages = MAX(buffer_pages_for(bytes) - supply->pool.free_page_count, PAGES_PER_FILL);
    if (!store_make_room(supply->store, pages * ARENA_PAGE_SIZE, may_evict))
        return false;
    borrow(supply, pages);
    return true;
}

void buffer_supply_trim(struct buffer_supply *supply)
{
    struct chunk_pool *pool = &supply->pool;
    size_t idle = MIN(supply->least_free, pool->free_page_count);
    size_t surplus = idle - MIN(idle, supply->kept_pages);
    for (size_t i = MIN(howmany(surplus, 4), PAGES_PER_TRIM); i > 0; i--)
        arena_return_page(&supply->store->arena, chunk_pool_remove_page(pool));
    supply->least_free = pool->free_page_count;
}
