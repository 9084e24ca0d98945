#include "net/table.h"

#include <stdio.h>

#include "base/compiler.h"

size_t table_memory_size(uint32_t capacity)
{
    // For each slot: 8 bytes of bucket, 8 of overflow bucket, and 5 in the two rings of free ones.
    const size_t slot_size = 21;
    const size_t entry_size = sizeof(uint64_t) + sizeof(void *);
    const size_t fixed_size = 8192;
    return rte_align32pow2(capacity + 1) * slot_size + capacity * entry_size + fixed_size;
}

static int compare_keys(const void *a, const void *b, __rte_unused size_t length)
{
    return load_u64(a) != load_u64(b);
}

bool table_create(struct table *table, uint32_t capacity, int socket)
{
    char name[RTE_HASH_NAMESIZE];
    snprintf(name, sizeof(name), "%p", (void *)table);
    table->secret[1] |= 1;
    table->hash = rte_hash_create(&(struct rte_hash_parameters){
        .name = name,
        .entries = capacity,
        .key_len = sizeof(uint64_t),
        .socket_id = socket,
        .extra_flag = RTE_HASH_EXTRA_FLAGS_EXT_TABLE,
    });
    if (table->hash == NULL)
        return false;
    rte_hash_set_cmp_func(table->hash, compare_keys);
    return true;
}

void table_destroy(struct table *table)
{
    rte_hash_free(table->hash);
}

void *table_find(const struct table *table, uint64_t key)
{
    void *value = NULL;
    rte_hash_lookup_with_hash_data(table->hash, &key, table_hash(table, key), &value);
    return value;
}

void table_find_many(const struct table *table, const uint64_t *keys, unsigned count, void **values)
{
    const void *pointers[RTE_HASH_LOOKUP_BULK_MAX];
    hash_sig_t hashes[RTE_HASH_LOOKUP_BULK_MAX];
    if (count == 0)
        return;
    for (unsigned i = 0; i < count; i++) {
        pointers[i] = &keys[i];
        hashes[i] = table_hash(table, keys[i]);
        values[i] = NULL;
    }
    uint64_t hits;
    rte_hash_lookup_with_hash_bulk_data(table->hash, pointers, hashes, count, &hits, values);
}

void table_add(struct table *table, uint64_t key, void *value)
{
    CHECK(rte_hash_add_key_with_hash_data(table->hash, &key, table_hash(table, key), value) == 0);
}

void table_remove(struct table *table, uint64_t key)
{
    CHECK(rte_hash_del_key_with_hash(table->hash, &key, table_hash(table, key)) >= 0);
}
