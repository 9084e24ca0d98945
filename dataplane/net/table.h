// An rte_hash with 64-bit keys, for one core. Its hash is keyed, so that a remote host cannot pick
// ports that collide, and an insert succeeds whenever there is room.
#pragma once

#include <rte_hash.h>

#include "base/bytes.h"

struct table {
    struct rte_hash *hash;
    uint64_t secret[2];
};

size_t table_memory_size(uint32_t capacity);
// The caller has filled in `secret`. False if memory is short.
bool table_create(struct table *table, uint32_t capacity, int socket);
void table_destroy(struct table *table);

static inline hash_sig_t table_hash(const struct table *table, uint64_t key)
{
    unsigned __int128 product = (unsigned __int128)(key ^ table->secret[0]) * table->secret[1];
    uint64_t folded = (uint64_t)product ^ (uint64_t)(product >> 64);
    return (folded * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

void *table_find(const struct table *table, uint64_t key);
// `values[i]` is NULL where a key is missing. At most RTE_HASH_LOOKUP_BULK_MAX keys.
void table_find_many(const struct table *table, const uint64_t *keys, unsigned count,
                     void **values);
// The table must have room.
void table_add(struct table *table, uint64_t key, void *value);
void table_remove(struct table *table, uint64_t key);
