// Tenants' keyspaces in shared stores: against a model, and under quotas.
#include <stdlib.h>

#include "base/random.h"
#include "store/quota.h"
#include "store/string_value.h"
#include "tests/unit/store_fixture.h"

#define NAME_ROOM 32
#define LONGEST (3 * MB)
#define MODEL_KEYS 2500

static char noise[LONGEST + UINT8_MAX];

static struct key key_of(struct keyspace *keyspace, size_t number, char text[NAME_ROOM])
{
    return keyspace_key(keyspace,
                        (struct bytes){text, snprintf(text, NAME_ROOM, "%016zu", number)});
}

static bool exists(struct keyspace *keyspace, size_t number, enum key_use use)
{
    char text[NAME_ROOM];
    struct key key = key_of(keyspace, number, text);
    key_find(&key, use);
    return key.entry != NULL;
}

// As the executor does it. False if the write is refused.
static bool set_value(struct keyspace *keyspace, size_t number, struct bytes value, int64_t expiry,
                      bool may_evict)
{
    char text[NAME_ROOM];
    struct key key = key_of(keyspace, number, text);
    size_t room = string_room(&key, value.length);
    if (!quota_allows(keyspace, value.length) || !arena_reserve(&key.store->arena, room)) {
        key_pin(&key, room);
        bool has_room = (quota_allows(keyspace, value.length) ||
                         quota_make_room(keyspace, value.length, true, may_evict)) &&
                        keyspace_make_room(keyspace, room, may_evict);
        key_unpin(&key);
        if (!has_room)
            return false;
        assert_true(arena_reserve(&key.store->arena, room));
    }
    key_find(&key, KEY_WRITE);
    string_set(&key, value, expiry);
    return true;
}

static void fill(struct keyspace *keyspace, size_t first, size_t count, size_t length)
{
    for (size_t i = first; i < first + count; i++)
        assert_true(set_value(keyspace, i, (struct bytes){noise, length}, NO_EXPIRY, true));
}

static void settle(struct store *store)
{
    store_set_time(store, store->now_ms);
    while (store_maintain(store, true)) {
    }
}

struct model_key {
    bool exists;
    uint8_t start; // in `noise`
    uint32_t length;
    int64_t expiry;
};

static void check_key(struct keyspace *keyspace, size_t number, struct model_key *model)
{
    static char copy[LONGEST];
    char text[NAME_ROOM];
    struct key key = key_of(keyspace, number, text);
    key_find(&key, KEY_READ);
    model->exists &= model->expiry == NO_EXPIRY || model->expiry >= key.store->now_ms;
    assert_int_equal(key.entry != NULL, model->exists);
    if (key.entry == NULL)
        return;
    struct value value = string_get(&key);
    assert_int_equal(value.bytes.length, model->length);
    value_copy(value, 0, model->length, copy);
    assert_true(memcmp(copy, noise + model->start, model->length) == 0);
}

static void change_key(struct keyspace *keyspace, size_t number, struct model_key *model,
                       uint64_t *random)
{
    if (random_below(random, 4) == 0) {
        char text[NAME_ROOM];
        struct key key = key_of(keyspace, number, text);
        key_find(&key, KEY_WRITE);
        if (key.entry != NULL)
            key_remove(&key);
        model->exists = false;
        return;
    }
    int64_t expiry = keyspace->store->now_ms + (int64_t)random_below(random, 2000);
    *model = (struct model_key){
        .exists = true,
        .start = random_next(random),
        .length = random_below(random, random_below(random, 300) == 0 ? 200000 : 300),
        .expiry = random_below(random, 5) == 0 ? expiry : NO_EXPIRY,
    };
    assert_true(set_value(keyspace, number, (struct bytes){noise + model->start, model->length},
                          model->expiry, false));
}

TEST(keyspaces_follow_a_model_through_flushes_and_compaction)
{
    static const unsigned tenants[] = {TENANT_DEFAULT, 1, 255, 256, TENANT_MAX_COUNT - 1};
    static struct model_key models[COUNT_OF(tenants)][MODEL_KEYS];
    struct store *store = fixture_store(32 * MB);
    uint64_t random = 7;
    for (size_t i = 0; i < sizeof(noise); i++)
        noise[i] = (char)random_next(&random);
    for (int step = 1; step <= 200000; step++) {
        size_t which = random_below(&random, COUNT_OF(tenants));
        size_t number = random_below(&random, MODEL_KEYS);
        struct keyspace *keyspace = &store->keyspaces[tenants[which]];
        check_key(keyspace, number, &models[which][number]);
        change_key(keyspace, number, &models[which][number], &random);
        if (random_below(&random, 3000) == 0) {
            keyspace_flush(keyspace);
            memset(models[which], 0, sizeof(models[which]));
            assert_int_equal(keyspace_bytes(keyspace), 0);
        }
        if (step % 400 == 0) {
            store_set_time(store, store->now_ms + 40);
            store_maintain(store, false);
        }
        // Asks for a little at a time, so that flushed keys move before they are freed.
        if (step % 1000 == 0) {
            size_t pages = store->arena.free_page_count - arena_pages_for(0);
            store_make_room(store, pages * ARENA_PAGE_SIZE / 9 * 8, false);
        }
        if (step % 40000 == 0)
            store_check(store);
    }
    region_unmap(store, 32 * MB);
}

TEST(every_tenant_can_flush_at_once_and_all_comes_back)
{
    struct store *store = fixture_store(32 * MB);
    uint32_t free_pages = store->arena.free_page_count;
    for (unsigned tenant = 0; tenant < TENANT_MAX_COUNT; tenant++)
        fill(&store->keyspaces[tenant], 0, tenant == 5 ? 30000 : 20, 32);
    for (unsigned tenant = 1; tenant < TENANT_MAX_COUNT; tenant++)
        keyspace_flush(&store->keyspaces[tenant]);
    assert_true(store->arena.used_bytes > MB);
    settle(store);
    store_check(store);
    assert_int_equal(store->arena.used_bytes, keyspace_bytes(store->keyspaces));
    keyspace_flush(store->keyspaces);
    assert_int_equal(store->arena.free_page_count, free_pages);
    region_unmap(store, 32 * MB);
}

TEST(a_directory_grows_over_many_pages)
{
    struct store *store = fixture_store(128 * MB);
    struct keyspace *keyspace = &store->keyspaces[9];
    uint32_t lent_pages = store->arena.lent_page_count;
    fill(store->keyspaces, 0, 1, 0);
    // Hashes that start alike make a deep directory with few keys.
    size_t last = 0;
    for (uint64_t number = 0; keyspace->index.depth < 15; number++) {
        struct key key = keyspace_key(keyspace, (struct bytes){(char *)&number, sizeof(number)});
        if (key.hash >> 52 != 0xabc)
            continue;
        fixture_reserve(store, string_room(&key, 0), false);
        string_set(&key, BYTES(""), NO_EXPIRY);
        last = number;
    }
    store_check(store);
    struct key key = keyspace_key(keyspace, (struct bytes){(char *)&last, sizeof(last)});
    key_find(&key, KEY_PEEK);
    assert_non_null(key.entry);
    keyspace_flush(keyspace);
    settle(store);
    assert_int_equal(store->arena.lent_page_count, lent_pages);
    region_unmap(store, 128 * MB);
}

TEST(a_quota_evicts_its_own_coldest_keys_or_refuses)
{
    struct store *store = fixture_store(64 * MB);
    struct keyspace *limited = &store->keyspaces[1];
    keyspace_set_quota(limited, MB);
    fill(store->keyspaces, 0, 1000, 100);
    fill(limited, 0, 200, 100);
    for (size_t i = 0; i < 100; i++) {
        fill(limited, 1000 + i * 500, 500, 100);
        assert_in_range(keyspace_bytes(limited), 1, MB + 2 * sizeof(struct segment));
        for (size_t hot = 0; hot < 200; hot++)
            assert_true(exists(limited, hot, KEY_READ));
    }
    assert_true(keyspace_bytes(limited) > MB / 10 * 9);
    assert_int_equal(store->keyspaces->index.count, 1000);

    size_t count = limited->index.count;
    assert_false(set_value(limited, 0, (struct bytes){noise, 2 * MB}, NO_EXPIRY, true));
    assert_false(set_value(limited, 999, (struct bytes){noise, MB / 2}, NO_EXPIRY, false));
    assert_int_equal(limited->index.count, count);
    keyspace_set_quota(limited, MB / 4);
    limited->void_count = 1;
    settle(store);
    assert_true(quota_make_room(limited, 100, true, true));
    assert_int_equal(limited->index.count, count);
    limited->void_count = 0;
    settle(store);
    assert_in_range(keyspace_bytes(limited), MB / 5, MB / 4);
    store_check(store);
    region_unmap(store, 64 * MB);
}

TEST(a_quota_spans_stores_however_the_keys_are_spread)
{
    struct store *stores[] = {fixture_store(16 * MB), fixture_store(16 * MB)};
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        stores[i]->siblings = stores;
        stores[i]->sibling_count = COUNT_OF(stores);
        keyspace_set_quota(&stores[i]->keyspaces[1], 4 * MB);
    }
    struct keyspace *busy = &stores[0]->keyspaces[1];
    struct keyspace *idle = &stores[1]->keyspaces[1];
    fill(idle, 0, 28000, 100);
    fill(busy, 0, 1, LONGEST);
    for (size_t i = 0; i < 400; i++) {
        assert_true(exists(busy, 0, KEY_READ));
        settle(stores[0]);
        settle(stores[1]);
        assert_in_range(quota_used(busy), 3 * MB, 4 * MB + MB / 16);
        fill(busy, 1 + i * 100, 100, 100);
    }
    assert_true(idle->index.count < 100);
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        store_check(stores[i]);
        region_unmap(stores[i], 16 * MB);
    }
}

TEST(a_full_store_takes_from_those_without_a_quota_largest_first)
{
    struct store *store = fixture_store(32 * MB);
    struct keyspace *keyspaces = store->keyspaces;
    keyspace_set_quota(&keyspaces[1], 16 * MB);
    fill(&keyspaces[1], 0, 12000, 1000);
    fill(&keyspaces[2], 0, 2000, 1000);
    fill(&keyspaces[3], 0, 40000, 1000);
    assert_false(store_make_room(store, 18 * MB, true));
    assert_int_equal(keyspaces[1].index.count, 12000);
    assert_int_equal(keyspaces[2].index.count, 2000);

    // Quotas that add up to more than the store lose keys in proportion.
    keyspace_set_quota(&keyspaces[4], 48 * MB);
    fill(&keyspaces[4], 0, 40000, 1000);
    assert_int_equal(keyspaces[2].index.count + keyspaces[3].index.count, 0);
    assert_in_range(keyspace_bytes(&keyspaces[4]) * 10 / keyspace_bytes(&keyspaces[1]), 27, 33);
    fill(keyspaces, 0, 100, 1000);
    store_check(store);
    region_unmap(store, 32 * MB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keyspaces_follow_a_model_through_flushes_and_compaction),
        cmocka_unit_test(every_tenant_can_flush_at_once_and_all_comes_back),
        cmocka_unit_test(a_directory_grows_over_many_pages),
        cmocka_unit_test(a_quota_evicts_its_own_coldest_keys_or_refuses),
        cmocka_unit_test(a_quota_spans_stores_however_the_keys_are_spread),
        cmocka_unit_test(a_full_store_takes_from_those_without_a_quota_largest_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
