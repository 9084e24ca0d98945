#include <stdlib.h>
#include <sys/param.h>

#include "base/random.h"
#include "store/string_value.h"
#include "tests/unit/store_fixture.h"

#define NAME_ROOM 400
#define LONGEST 300000
#define MODEL_KEYS 3000

static char noise[2 * LONGEST];

// Names are 16 bytes, but for a few long ones.
static struct bytes name_of(size_t number, char text[NAME_ROOM])
{
    int width = number % 997 == 1 ? 100 + (int)(number % 200) : 16;
    return (struct bytes){text, snprintf(text, NAME_ROOM, "%0*zu", width, number)};
}

static bool exists(struct store *store, size_t number, enum key_use use)
{
    char text[NAME_ROOM];
    return fixture_find(store, name_of(number, text), use).entry != NULL;
}

static void set(struct store *store, size_t number, size_t length, int64_t expiry)
{
    char text[NAME_ROOM];
    struct key key = keyspace_key(store->keyspaces, name_of(number, text));
    fixture_reserve(store, string_room(&key, length), true);
    key_find(&key, KEY_WRITE);
    string_set(&key, (struct bytes){noise, length}, expiry);
}

static void remove_key(struct store *store, size_t number)
{
    char text[NAME_ROOM];
    struct key key = fixture_find(store, name_of(number, text), KEY_WRITE);
    if (key.entry != NULL)
        key_remove(&key);
}

static void settle(struct store *store)
{
    store_set_time(store, store->now_ms);
    while (store_maintain(store, true)) {
    }
}

struct model_key {
    char *bytes; // NULL if the key is missing
    size_t length;
    int64_t expiry;
};

static void model_write(struct model_key *model, size_t offset, struct bytes bytes)
{
    size_t length = MAX(model->length, offset + bytes.length);
    char *grown = calloc(length + 1, 1);
    if (model->bytes != NULL)
        memcpy(grown, model->bytes, model->length);
    memcpy(grown + offset, bytes.data, bytes.length);
    free(model->bytes);
    model->bytes = grown;
    model->length = length;
}

static void model_remove(struct model_key *model)
{
    free(model->bytes);
    *model = (struct model_key){.expiry = NO_EXPIRY};
}

static struct key find_checked(struct store *store, struct model_key *models, size_t number,
                               char text[NAME_ROOM])
{
    struct model_key *model = &models[number];
    if (model->bytes == NULL || (model->expiry != NO_EXPIRY && model->expiry < store->now_ms))
        model_remove(model);
    struct key key = fixture_find(store, name_of(number, text), KEY_READ);
    assert_int_equal(key.entry != NULL, model->bytes != NULL);
    if (key.entry != NULL && model->bytes != NULL) {
        assert_int_equal(entry_expiry(key.entry), model->expiry);
        struct value expected = value_of_bytes((struct bytes){model->bytes, model->length});
        assert_int_equal(value_compare(string_get(&key), expected), 0);
    }
    return key;
}

static void copy_checked(struct store *store, struct model_key *models, struct key *from,
                         size_t number, uint64_t *seed)
{
    char text[NAME_ROOM];
    size_t other = (number + 1 + random_below(seed, MODEL_KEYS - 1)) % MODEL_KEYS;
    struct key to = find_checked(store, models, other, text);
    bool move = random_below(seed, 2);
    assert_true(arena_reserve(&store->arena, key_copy_room(from, &to, move)));
    key_copy(from, &to, move);
    model_remove(&models[other]);
    model_write(&models[other], 0, (struct bytes){models[number].bytes, models[number].length});
    models[other].expiry = models[number].expiry;
    if (move)
        model_remove(&models[number]);
}

static void take_step(struct store *store, struct model_key *models, uint64_t *seed)
{
    char text[NAME_ROOM];
    size_t number = random_below(seed, MODEL_KEYS);
    struct model_key *model = &models[number];
    struct key key = find_checked(store, models, number, text);
    size_t scale = random_below(seed, 200) == 0 ? LONGEST : 1U << random_below(seed, 13);
    struct bytes bytes = {noise + random_below(seed, LONGEST), random_below(seed, scale)};
    int64_t expiry =
        random_below(seed, 2) ? NO_EXPIRY : store->now_ms + (int64_t)random_below(seed, 9000);
    uint64_t action = random_below(seed, key.entry ? 7 : 3);
    if (action < 2) {
        assert_true(arena_reserve(&store->arena, string_room(&key, bytes.length)));
        string_set(&key, bytes, expiry);
        model_remove(model);
        model_write(model, 0, bytes);
        model->expiry = expiry;
    } else if (action < 4) {
        size_t offset = random_below(seed, model->length + scale);
        size_t growth = MAX(offset + bytes.length, model->length) - model->length;
        assert_true(arena_reserve(&store->arena, string_room(&key, growth)));
        string_write(&key, offset, bytes);
        model_write(model, offset, bytes);
    } else if (action == 4) {
        assert_true(arena_reserve(&store->arena, string_room(&key, 0)));
        key_set_expiry(&key, model->expiry = expiry);
    } else if (action == 5) {
        copy_checked(store, models, &key, number, seed);
    } else {
        key_remove(&key);
        model_remove(model);
    }
}

TEST(strings_and_expiry_match_the_model)
{
    static struct model_key models[MODEL_KEYS];
    struct store *store = fixture_store(64 * MB);
    uint64_t seed = 11;
    for (size_t i = 0; i < sizeof(noise); i++)
        noise[i] = (char)random_next(&seed);
    for (int step = 1; step <= 60000; step++) {
        store_set_time(store, step);
        take_step(store, models, &seed);
        store_maintain(store, false);
        if (step % 3000 == 0) {
            fixture_compact(store);
            store_check(store);
        }
    }
    assert_true(counter_read(&store->keyspaces->totals.expired) > 0);
    for (size_t i = 0; i < MODEL_KEYS; i++)
        model_remove(&models[i]);
    region_unmap(store, 64 * MB);
}

TEST(a_scan_meets_each_lasting_key_once_while_the_index_grows_and_shrinks)
{
    enum {
        LASTING = 2000,
        PASSING = 40000
    };
    static unsigned met[LASTING];
    struct store *store = fixture_store(32 * MB);
    for (size_t i = 0; i < LASTING; i++)
        set(store, i, 8, NO_EXPIRY);
    size_t segments_at_first = store->keyspaces->index.segment_count;

    uint64_t position = 0;
    size_t step = 0;
    do {
        struct entry *entries[INDEX_SEGMENT_SLOTS];
        for (size_t i = index_scan(&store->keyspaces->index, &position, entries); i-- > 0;) {
            char text[NAME_ROOM] = "";
            memcpy(text, entry_key(entries[i]).data, entry_key(entries[i]).length);
            size_t number = strtoul(text, NULL, 10);
            if (number < LASTING)
                met[number]++;
        }
        for (size_t i = 0; i < 500 && step < 6 * PASSING; i++, step++) {
            if (step / PASSING % 2 == 0)
                set(store, LASTING + step % PASSING, 8, NO_EXPIRY);
            else
                remove_key(store, LASTING + step % PASSING);
        }
    } while (position != 0);

    assert_int_equal(step, 6 * PASSING);
    for (size_t i = 0; i < LASTING; i++)
        assert_int_equal(met[i], 1);
    assert_in_range(store->keyspaces->index.segment_count, 1, 4 * segments_at_first);
    store_check(store);
    region_unmap(store, 32 * MB);
}

TEST(both_ways_to_match_a_bucket_agree)
{
    uint64_t seed = 3;
    _Alignas(CACHE_LINE) struct bucket bucket;
    for (int round = 0; round < 1000; round++) {
        for (size_t i = 0; i < sizeof(bucket); i++)
            ((uint8_t *)&bucket)[i] = random_below(&seed, 4) * 85;
        for (unsigned tag = 0; tag <= UINT8_MAX; tag += 85)
            assert_int_equal(bucket_match(&bucket, tag), bucket_match_portable(&bucket, tag));
    }
}

TEST(a_short_string_takes_at_most_64_bytes_at_any_key_count)
{
    struct store *store = fixture_store(32 * MB);
    for (size_t i = 0; i < 200000; i++) {
        set(store, i * 997, 32, NO_EXPIRY);
        assert_true(i < 20000 || store->arena.used_bytes <= 64 * i);
    }
    region_unmap(store, 32 * MB);
}

TEST(memory_moves_between_sizes_and_a_write_evicts_about_what_it_needs)
{
    const size_t size = 48 * MB;
    const size_t lengths[] = {30, 700, 20000, 150, LONGEST, 1500};
    struct store *store = fixture_store(size);
    size_t number = 0;
    for (size_t phase = 0; phase < COUNT_OF(lengths); phase++) {
        size_t least_used = SIZE_MAX;
        for (size_t written = 0; written < size; written += lengths[phase] + 30) {
            set(store, number++, lengths[phase], NO_EXPIRY);
            if (number % 32 == 0)
                settle(store);
            least_used = MIN(least_used, store->arena.used_bytes);
        }
        assert_true(phase == 0 || least_used > size * 85 / 100);
        store_check(store);
    }
    region_unmap(store, size);
}

TEST(eviction_spares_keys_that_are_read_recent_or_pinned)
{
    enum {
        HOT = 2000,
        ALL = 300000
    };
    struct store *store = fixture_store(16 * MB);
    for (size_t i = 0; i < ALL; i++) {
        set(store, i, 200, NO_EXPIRY);
        assert_true(i < HOT || exists(store, i % HOT, KEY_READ));
        if (i % 32 == 0)
            settle(store);
    }
    size_t recent = 0;
    for (size_t i = ALL - store->keyspaces->index.count / 2; i < ALL; i++)
        recent += exists(store, i, KEY_PEEK);
    assert_true(recent > store->keyspaces->index.count / 2 * 98 / 100);

    char text[NAME_ROOM];
    size_t count = store->keyspaces->index.count;
    assert_false(store_make_room(store, 16 * MB, true));
    assert_false(store_make_room(store, 4 * MB, false));
    assert_int_equal(store->keyspaces->index.count, count);
    struct key pinned = keyspace_key(store->keyspaces, name_of(ALL - 1, text));
    key_pin(&pinned, 0);
    for (size_t bytes = MB; store_make_room(store, bytes, true);)
        bytes += MB / 64;
    key_unpin(&pinned);
    assert_true(store->keyspaces->index.count < HOT / 2 && exists(store, ALL - 1, KEY_PEEK));
    store_check(store);
    region_unmap(store, 16 * MB);
}

// Reads one of `count` keys at a time, and writes it if it is missing. Returns the percentage of
// hits.
static size_t look_aside(struct store *store, size_t first, size_t count, size_t reads)
{
    size_t hits = 0;
    for (size_t i = 0; i < reads; i++) {
        size_t number = first + random_below(&store->random, count);
        if (exists(store, number, KEY_READ))
            hits++;
        else
            set(store, number, 900, NO_EXPIRY);
        if (i % 32 == 0)
            settle(store);
    }
    return 100 * hits / reads;
}

TEST(hot_keys_outlast_a_scan_but_give_way_when_their_readers_move_on)
{
    enum {
        HOT = 9000, // of about 12,000 that fit
        FAR = 1000000
    };
    struct store *store = fixture_store(16 * MB);
    for (size_t i = 0; i < 8; i++) {
        look_aside(store, 0, HOT, HOT);
        look_aside(store, FAR, SIZE_MAX / FAR, HOT / 4);
    }
    look_aside(store, FAR, SIZE_MAX / FAR, (size_t)2 * HOT);
    assert_in_range(look_aside(store, 0, HOT, (size_t)2 * HOT), 95, 100);

    look_aside(store, HOT, HOT, (size_t)4 * HOT);
    assert_in_range(look_aside(store, HOT, HOT, HOT), 85, 100);
    region_unmap(store, 16 * MB);
}

TEST(a_new_key_waits_for_its_reader_among_hot_ones_but_writes_do_not_keep_it)
{
    enum {
        HOT = 20000, // more than fit
        NEW = 1500
    };
    struct store *store = fixture_store(16 * MB);
    look_aside(store, 0, HOT, (size_t)6 * HOT);
    for (size_t pass = 0; pass < 6; pass++) {
        size_t kept = 0;
        for (size_t i = HOT; i < HOT + NEW; i++) {
            if (pass == 0 || exists(store, i, KEY_PEEK))
                set(store, i, 900, NO_EXPIRY);
        }
        look_aside(store, 0, HOT, pass == 0 ? NEW : HOT / 2);
        for (size_t i = HOT; i < HOT + NEW; i++)
            kept += exists(store, i, KEY_PEEK);
        assert_true(pass > 0 || kept > NEW * 98 / 100);
        assert_true(pass < 5 || kept < NEW / 4);
    }
    region_unmap(store, 16 * MB);
}

TEST(eviction_finds_the_one_key_that_is_not_pinned)
{
    enum {
        COUNT = 55
    };
    struct store *store = fixture_store(16 * MB);
    for (size_t spare = 0; spare < COUNT; spare++) {
        keyspace_flush(store->keyspaces);
        for (size_t i = 0; i < COUNT; i++)
            set(store, i, i == spare ? LONGEST : 1, NO_EXPIRY);
        for (size_t i = 0; i < COUNT; i++) {
            char text[NAME_ROOM];
            struct key key = keyspace_key(store->keyspaces, name_of(i, text));
            if (i != spare)
                key_pin(&key, 0);
        }
        size_t pages = store->arena.free_page_count - arena_pages_for(0) + 4;
        assert_true(store_make_room(store, pages * ARENA_PAGE_SIZE / 9 * 8, true));
        assert_false(exists(store, spare, KEY_PEEK));
        key_unpin(&(struct key){.store = store, .keyspace = store->keyspaces, .name = BYTES("")});
    }
    region_unmap(store, 16 * MB);
}

TEST(expired_keys_go_without_being_asked_for)
{
    struct store *store = fixture_store(16 * MB);
    for (size_t i = 0; i < 50000; i++) {
        set(store, i, 10, i % 10 == 0 ? NO_EXPIRY : (int64_t)i % 1000);
        assert_true(exists(store, i, KEY_READ));
    }
    for (int64_t now = 0; now < 1500; now++) {
        store_set_time(store, now);
        settle(store);
    }
    assert_int_equal(store->keyspaces->index.count, 5000);
    assert_int_equal(store->expiring_count, 0);
    for (size_t i = 0; i < store->ghosts.count; i++) // only evicted keys leave one
        assert_int_equal(store->ghosts.marks[i], 0);
    store_check(store);
    region_unmap(store, 16 * MB);
}

TEST(a_flush_frees_all_but_lent_pages)
{
    struct store *store = fixture_store(16 * MB);
    size_t free_at_first = store->arena.free_page_count;
    char *lent[8];
    for (size_t i = 0; i < 8000; i++) {
        set(store, i, i % 3000, NO_EXPIRY);
        if (i % 1000 == 0)
            lent[i / 1000] = memset(arena_lend_page(&store->arena), 'x', ARENA_PAGE_SIZE);
    }
    keyspace_flush(store->keyspaces);
    assert_int_equal(store->arena.free_page_count, free_at_first - COUNT_OF(lent));
    arena_return_page(&store->arena, lent[7]);
    for (size_t i = 0; i < 20000; i++)
        set(store, i, 1000, NO_EXPIRY);
    for (size_t i = 0; i < 7; i++)
        assert_true(lent[i][0] == 'x' && memcmp(lent[i], lent[i] + 1, ARENA_PAGE_SIZE - 1) == 0);
    store_check(store);
    region_unmap(store, 16 * MB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_and_expiry_match_the_model),
        cmocka_unit_test(a_scan_meets_each_lasting_key_once_while_the_index_grows_and_shrinks),
        cmocka_unit_test(both_ways_to_match_a_bucket_agree),
        cmocka_unit_test(a_short_string_takes_at_most_64_bytes_at_any_key_count),
        cmocka_unit_test(memory_moves_between_sizes_and_a_write_evicts_about_what_it_needs),
        cmocka_unit_test(eviction_spares_keys_that_are_read_recent_or_pinned),
        cmocka_unit_test(hot_keys_outlast_a_scan_but_give_way_when_their_readers_move_on),
        cmocka_unit_test(a_new_key_waits_for_its_reader_among_hot_ones_but_writes_do_not_keep_it),
        cmocka_unit_test(eviction_finds_the_one_key_that_is_not_pinned),
        cmocka_unit_test(expired_keys_go_without_being_asked_for),
        cmocka_unit_test(a_flush_frees_all_but_lent_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
