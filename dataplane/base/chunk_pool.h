// One core's supply of buffer chunks, in two sizes: small ones, so that a short reply does not
// hold a page, and pages, which the pool's owner may add and take back. Not thread-safe.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CHUNK_PAGE_SIZE 16384
// An odd number of cache lines, so that the chunks of many connections spread over cache sets.
#define CHUNK_SMALL_SIZE 576

struct chunk {
    struct chunk *next;
    uint32_t start; // data[start..end) is in use
    uint32_t end;
    uint32_t capacity;
    char data[];
};

#define CHUNK_PAGE_CAPACITY (CHUNK_PAGE_SIZE - offsetof(struct chunk, data))
#define CHUNK_SMALL_CAPACITY (CHUNK_SMALL_SIZE - offsetof(struct chunk, data))

struct chunk_pool {
    struct chunk *free_small;
    struct chunk *free_pages;
    size_t free_page_count;
    size_t used_page_count;
    size_t used_small_count;
    size_t small_count;
};

// Cuts `size` bytes at `memory` into small chunks, or into pages.
void chunk_pool_add_small(struct chunk_pool *pool, void *memory, size_t size);
void chunk_pool_add_pages(struct chunk_pool *pool, void *memory, size_t size);
// Takes a free page out of the pool for good. NULL if none is free.
void *chunk_pool_remove_page(struct chunk_pool *pool);

// An empty chunk: a small one if `wanted` bytes fit and one is free, else a page, else NULL.
struct chunk *chunk_take(struct chunk_pool *pool, size_t wanted);
void chunk_release(struct chunk_pool *pool, struct chunk *chunk);
