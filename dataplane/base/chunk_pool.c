#include "base/chunk_pool.h"

static void push(struct chunk **list, struct chunk *chunk)
{
    chunk->next = *list;
    *list = chunk;
}

static struct chunk *pop(struct chunk **list)
{
    struct chunk *chunk = *list;
    *list = chunk->next;
    chunk->next = NULL;
    chunk->start = 0;
    chunk->end = 0;
    return chunk;
}

static size_t carve(struct chunk **list, char *memory, size_t size, size_t chunk_size)
{
    size_t count = size / chunk_size;
    for (size_t i = count; i-- > 0;) {
        struct chunk *chunk = (struct chunk *)(memory + i * chunk_size);
        chunk->capacity = chunk_size - offsetof(struct chunk, data);
        push(list, chunk);
    }
    return count;
}

void chunk_pool_add_small(struct chunk_pool *pool, void *memory, size_t size)
{
    pool->small_count += carve(&pool->free_small, memory, size, CHUNK_SMALL_SIZE);
}

void chunk_pool_add_pages(struct chunk_pool *pool, void *memory, size_t size)
{
    pool->free_page_count += carve(&pool->free_pages, memory, size, CHUNK_PAGE_SIZE);
}

void *chunk_pool_remove_page(struct chunk_pool *pool)
{
    if (pool->free_pages == NULL)
        return NULL;
    pool->free_page_count--;
    return pop(&pool->free_pages);
}

struct chunk *chunk_take(struct chunk_pool *pool, size_t wanted)
{
    if (wanted <= CHUNK_SMALL_CAPACITY && pool->free_small != NULL) {
        pool->used_small_count++;
        return pop(&pool->free_small);
    }
    struct chunk *page = chunk_pool_remove_page(pool);
    pool->used_page_count += page != NULL;
    return page;
}

void chunk_release(struct chunk_pool *pool, struct chunk *chunk)
{
    if (chunk->capacity == CHUNK_SMALL_CAPACITY) {
        pool->used_small_count--;
        push(&pool->free_small, chunk);
    } else {
        pool->used_page_count--;
        pool->free_page_count++;
        push(&pool->free_pages, chunk);
    }
}
