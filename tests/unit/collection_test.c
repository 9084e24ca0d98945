// Each kind of collection against an array, with the store compacted between steps. In the
// sanitizer build, each write is also held to what it reserved.
#include <stdlib.h>

#include "base/random.h"
#include "store/zset.h"
#include "tests/unit/store_fixture.h"

#define MAX_NAME 5000
#define MAX_VALUE 3000
#define MAX_BATCH 3000

enum name_shape {
    NAMES_TIMES,
    NAMES_INTEGERS,
    NAMES_SHORT,   // with zero bytes, and many a prefix of another
    NAMES_GROUPED, // behind a few long prefixes, some past what a node holds
    NAME_SHAPES,
};

// A name that the collection may hold. The model has them in order.
struct item {
    struct bytes name;
    bool is_present;
    double score;
    struct bytes value;
};

struct trial {
    struct store *store;
    enum value_type type;
    enum name_shape shape;
    uint64_t random;
    struct item *items;
    size_t item_count;
    size_t next_in_order;
    char noise[2 * MAX_VALUE];
};

static size_t below(struct trial *trial, size_t bound)
{
    return random_below(&trial->random, bound);
}

static struct bytes draw_name(struct trial *trial, size_t number)
{
    char text[MAX_NAME + DECIMAL_ROOM];
    size_t length = 0;
    if (trial->shape == NAMES_TIMES) {
        store_u64(text, htobe64(1700000000000 + number * 1000));
        length = 8;
    } else if (trial->shape == NAMES_INTEGERS) {
        length = decimal_format(text, (int64_t)random_next(&trial->random) >> below(trial, 64));
    } else {
        static const size_t prefixes[] = {3, 3, 40, 40, 60, 107, 111, 119, 130, MAX_NAME};
        if (trial->shape == NAMES_GROUPED) {
            length = prefixes[below(trial, COUNT_OF(prefixes) - (below(trial, 20) > 0))];
            memset(text, (int)below(trial, 3) * 0x7f, length);
        }
        for (size_t left = below(trial, 12); left > 0; left--)
            text[length++] = "\0\1a\xff"[below(trial, 4)];
    }
    return (struct bytes){memcpy(malloc(length + 1), text, length), length};
}

static int by_name(const void *a, const void *b)
{
    struct bytes left = ((const struct item *)a)->name;
    struct bytes right = ((const struct item *)b)->name;
    int order = memcmp(left.data, right.data, MIN(left.length, right.length));
    return order ? order : (left.length > right.length) - (left.length < right.length);
}

static int by_score(const void *a, const void *b)
{
    double left = (*(struct item *const *)a)->score;
    double right = (*(struct item *const *)b)->score;
    return left != right ? (left > right) - (left < right)
                         : by_name(*(struct item *const *)a, *(struct item *const *)b);
}

static void draw_items(struct trial *trial, size_t count)
{
    trial->items = calloc(count, sizeof(struct item));
    for (size_t i = 0; i < count; i++)
        trial->items[i].name = draw_name(trial, i);
    qsort(trial->items, count, sizeof(struct item), by_name);
    trial->item_count = 1;
    for (size_t i = 1; i < count; i++) {
        if (by_name(&trial->items[i], &trial->items[trial->item_count - 1]) == 0)
            free((char *)trial->items[i].name.data);
        else
            trial->items[trial->item_count++] = trial->items[i];
    }
    for (size_t i = 0; i < sizeof(trial->noise); i++)
        trial->noise[i] = (char)random_next(&trial->random);
}

static struct collection open_collection(struct store *store, enum value_type type)
{
    struct key key = fixture_find(store, BYTES("key"), KEY_WRITE);
    if (key.entry == NULL) {
        fixture_reserve(store, keyspace_room(store->keyspaces, 1, 3, 0), false);
        key_put_rooted(&key, type, NO_EXPIRY);
    }
    return collection_of_key(&key);
}

static struct bytes draw_value(struct trial *trial)
{
    size_t most = below(trial, 400) == 0 ? MAX_VALUE : trial->shape == NAMES_GROUPED ? 200 : 20;
    size_t length = trial->shape == NAMES_TIMES && most < MAX_VALUE ? 8 : below(trial, most);
    bool has_values = trial->type == TYPE_BTREE || trial->type == TYPE_HASH;
    return (struct bytes){trial->noise + below(trial, MAX_VALUE), has_values ? length : 0};
}

// Rising, falling or scattered names, under one reservation.
static void put_batch(struct trial *trial, size_t count)
{
    struct item *items[MAX_BATCH];
    struct tree_load load = {0};
    size_t order = below(trial, 3);
    for (size_t i = 0; i < count; i++) {
        size_t step = order == 0 ? 1 : order == 1 ? trial->item_count - 1 : below(trial, 1 << 20);
        trial->next_in_order = (trial->next_in_order + step) % trial->item_count;
        items[i] = &trial->items[trial->next_in_order];
        items[i]->value = draw_value(trial);
        items[i]->score = trial->type == TYPE_ZSET ? ((double)below(trial, 40) - 20) / 4 : 0;
    }
    for (size_t i = 0; i < count; i++)
        tree_load_add(&load, items[i]->name.length, items[i]->value.length);
    struct collection collection = open_collection(trial->store, trial->type);
    fixture_reserve(trial->store, collection_room(&collection, load), false);
    collection = open_collection(trial->store, trial->type);
    for (size_t i = 0; i < count; i++) {
        struct value name = value_of_bytes(items[i]->name);
        struct member member;
        if (trial->type == TYPE_ZSET) {
            assert_int_equal(zset_find(&collection, name, &member), items[i]->is_present);
            zset_put(&collection, &member, items[i]->score);
        } else {
            assert_int_equal(collection_find(&collection, name, &member.lookup),
                             items[i]->is_present);
            collection_put(&collection, &member.lookup, items[i]->value);
        }
        items[i]->is_present = true;
    }
}

// With nothing reserved, so that the sanitizer build stops any allocation.
static void remove_batch(struct trial *trial, size_t count)
{
    struct collection collection = open_collection(trial->store, trial->type);
    arena_audit_start(&trial->store->arena, 0, 0);
    for (; count > 0; count--) {
        struct item *item = &trial->items[below(trial, trial->item_count)];
        struct value name = value_of_bytes(item->name);
        assert_int_equal(trial->type == TYPE_ZSET ? zset_remove(&collection, name)
                                                  : collection_remove(&collection, name),
                         item->is_present);
        item->is_present = false;
    }
    tree_shrink(&collection.tree);
}

static bool is_ordered(const struct trial *trial)
{
    return trial->type == TYPE_BTREE || trial->type == TYPE_ZSET;
}

// The caller frees the result.
static struct item **present_items(const struct trial *trial, size_t *count)
{
    struct item **items = calloc(trial->item_count, sizeof(struct item *));
    *count = 0;
    for (size_t i = 0; i < trial->item_count; i++) {
        if (trial->items[i].is_present)
            items[(*count)++] = &trial->items[i];
    }
    if (trial->type == TYPE_ZSET)
        qsort(items, *count, sizeof(struct item *), by_score);
    return items;
}

static void remove_range(struct trial *trial)
{
    size_t total;
    struct item **items = present_items(trial, &total);
    size_t first = below(trial, total) >> below(trial, 2) * 8;
    size_t count = below(trial, total - first) >> below(trial, 2) * 4;
    for (size_t i = first; i < first + count; i++)
        items[i]->is_present = false;
    free(items);
    struct collection collection = open_collection(trial->store, trial->type);
    arena_audit_start(&trial->store->arena, 0, 0);
    if (trial->type == TYPE_ZSET)
        zset_remove_range(&collection, first, count);
    else
        tree_remove_range(&collection.tree, first, count);
}

static void compare_cell(const struct collection *collection, const struct cell *cell,
                         const struct item *item)
{
    struct tree_key room;
    struct value value = cell_value(collection->tree.rope.arena, cell);
    assert_int_equal(
        value_compare(collection_name(collection, cell, &room), value_of_bytes(item->name)), 0);
    assert_int_equal(value_compare(value, value_of_bytes(item->value)), 0);
    assert_true(collection->type != TYPE_ZSET || cell_score(cell) == item->score);
}

static void compare(struct trial *trial)
{
    fixture_compact(trial->store);
    store_check(trial->store);
    struct collection collection = open_collection(trial->store, trial->type);
    if (trial->type == TYPE_ZSET)
        zset_check(&collection);
    else
        collection_check(&collection);
    size_t count;
    struct item **items = present_items(trial, &count);
    assert_int_equal(collection_count(&collection), count);
    for (size_t i = 0; i < count; i++) {
        struct lookup lookup = {.place = tree_gap(&collection.tree, i)};
        if (!is_ordered(trial))
            assert_true(collection_find(&collection, value_of_bytes(items[i]->name), &lookup));
        struct cell cell = tree_cell(lookup.place);
        compare_cell(&collection, &cell, items[i]);
    }
    free(items);
}

static void run_trial(struct store *store, enum value_type type, enum name_shape shape, size_t size)
{
    struct trial trial = {store, type, shape, .random = size * 100 + (size_t)type * 10 + shape};
    draw_items(&trial, size);
    for (size_t step = 1; step <= 60; step++) {
        // Two waves: mostly growing, then mostly shrinking.
        size_t count = 1 + (below(&trial, MIN(size / 2, MAX_BATCH)) >> below(&trial, 2) * 6);
        if (below(&trial, 10) < (step % 30 < 20 ? 8 : 1))
            put_batch(&trial, count);
        else if (is_ordered(&trial) && below(&trial, 2) == 0)
            remove_range(&trial);
        else
            remove_batch(&trial, 3 * count);
        if (size < 1000 || step % 10 == 0)
            compare(&trial);
    }
    for (size_t i = 0; i < trial.item_count; i++)
        free((char *)trial.items[i].name.data);
    free(trial.items);
    keyspace_flush(store->keyspaces);
}

TEST(collections_match_their_model)
{
    static const size_t sizes[] = {6, 100, 700, 12000};
    struct store *store = fixture_store(64 * MB);
    for (enum value_type type = TYPE_HASH; type <= TYPE_BTREE; type++) {
        for (enum name_shape shape = 0; shape < NAME_SHAPES; shape++) {
            for (size_t i = 0; i < COUNT_OF(sizes); i++)
                run_trial(store, type, shape, sizes[i]);
        }
    }
    region_unmap(store, 64 * MB);
}

static void add_sample(struct store *store, uint64_t time)
{
    uint64_t field = htobe64(time);
    struct bytes bytes = {(const char *)&field, sizeof(field)};
    struct tree_load load = {0};
    tree_load_add(&load, bytes.length, bytes.length);
    struct collection btree = open_collection(store, TYPE_BTREE);
    assert_true(arena_reserve(&store->arena, collection_room(&btree, load)));
    struct lookup lookup;
    collection_find(&btree, value_of_bytes(bytes), &lookup);
    collection_put(&btree, &lookup, bytes);
}

static size_t size_of_key(struct store *store)
{
    return store_entry_size(store, fixture_find(store, BYTES("key"), KEY_PEEK).entry);
}

TEST(samples_pack_tightly_in_any_steady_order)
{
    struct store *store = fixture_store(16 * MB);
    // Rising and falling, with one series and with four under the key.
    static const size_t most_bytes[] = {13, 13, 14, 17};
    for (size_t order = 0; order < COUNT_OF(most_bytes); order++) {
        for (uint64_t i = 0; i < 10000; i++) {
            uint64_t step = order % 2 == 0 ? i : 10000 - i;
            uint64_t second = order < 2 ? step : step % 4 << 32 | step / 4;
            add_sample(store, 1700000000000 + second * 1000);
            if (i == 2 && order == 0)
                assert_in_range(size_of_key(store), 1, 80);
        }
        assert_in_range(size_of_key(store), 1, most_bytes[order] * 10000);
        keyspace_flush(store->keyspaces);
    }
    region_unmap(store, 16 * MB);
}

TEST(sparse_nodes_merge)
{
    struct store *store = fixture_store(16 * MB);
    for (uint64_t i = 0; i < 100000; i++)
        add_sample(store, i);
    struct collection btree = open_collection(store, TYPE_BTREE);
    for (uint64_t random = 1; collection_count(&btree) > 2;) {
        tree_remove_range(&btree.tree, random_below(&random, collection_count(&btree)), 1);
        if (collection_count(&btree) == 2000) {
            collection_check(&btree);
            assert_in_range(size_of_key(store), 1, 30 * 2000);
        }
    }
    tree_shrink(&btree.tree);
    assert_in_range(size_of_key(store), 1, 96);
    region_unmap(store, 16 * MB);
}

static void put_member(struct store *store, int64_t number)
{
    char text[DECIMAL_ROOM];
    struct bytes name = {text, decimal_format(text, number)};
    struct tree_load load = {0};
    tree_load_add(&load, name.length, 0);
    struct collection zset = open_collection(store, TYPE_ZSET);
    assert_true(arena_reserve(&store->arena, collection_room(&zset, load)));
    struct member member;
    zset_find(&zset, value_of_bytes(name), &member);
    zset_put(&zset, &member, (double)number);
}

TEST(later_writes_sweep_the_index_after_a_large_removal)
{
    struct store *store = fixture_store(16 * MB);
    for (int64_t i = 0; i < 30000; i++)
        put_member(store, i);
    struct collection zset = open_collection(store, TYPE_ZSET);
    struct collection index = zset_index(&zset);
    zset_remove_range(&zset, 0, 21000);
    struct member member;
    assert_false(zset_find(&zset, value_of_bytes(BYTES("7")), &member));
    for (int64_t i = 0; i < 5000; i++)
        put_member(store, i % 10);
    assert_int_equal(collection_count(&index), 9010);
    zset_remove_range(&zset, 100, 8900);
    assert_int_equal(collection_count(&index), 110);
    zset_check(&zset);
    region_unmap(store, 16 * MB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(collections_match_their_model),
        cmocka_unit_test(samples_pack_tightly_in_any_steady_order),
        cmocka_unit_test(sparse_nodes_merge),
        cmocka_unit_test(later_writes_sweep_the_index_after_a_large_removal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
