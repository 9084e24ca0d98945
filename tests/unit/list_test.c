#include <stdlib.h>
#include <sys/param.h>

#include "base/random.h"
#include "store/id_selection.h"
#include "tests/unit/store_fixture.h"

#define STORE_SIZE (128 * MB)
#define MODEL_CAPACITY 60000
#define LONGEST 5000

enum flavour {
    TIMELINE,
    SMALL_INTEGERS,
    ANY_INTEGERS,
    RECORDS,
    ANY_BYTES,
    LONG_BYTES,
    FLAVOURS,
};

// The model keeps what makes an element, not its bytes.
struct item {
    int64_t value;
    enum flavour flavour;
};

struct run {
    struct store *store;
    uint64_t seed;
    int64_t now_ms;
    enum flavour flavour;
    size_t length;
    struct item items[MODEL_CAPACITY];
};

static int64_t next_timeline_id(uint64_t *seed, int64_t *now_ms)
{
    *now_ms += 100000;
    int64_t ms = *now_ms + (int64_t)random_below(seed, 100000);
    return ms << 22 | (int64_t)random_below(seed, 1024) << 12 | (int64_t)random_below(seed, 8);
}

static struct item new_item(struct run *run)
{
    static const int64_t edges[] = {INT64_MIN, INT64_MAX, -1, 0};
    uint64_t bits = random_next(&run->seed);
    struct item item = {(int64_t)(bits % 40), run->flavour};
    if (run->flavour == TIMELINE)
        item.value = next_timeline_id(&run->seed, &run->now_ms);
    else if (run->flavour == ANY_INTEGERS)
        item.value = bits % 16 == 0 ? edges[bits / 16 % 4] : (int64_t)bits >> bits % 13;
    return item;
}

static struct bytes item_bytes(struct item item, char text[LONGEST])
{
    if (item.flavour <= ANY_INTEGERS)
        return (struct bytes){text, decimal_format(text, item.value)};
    size_t value = item.value;
    size_t length = item.flavour == RECORDS     ? 20
                    : item.flavour == ANY_BYTES ? value * value / 8
                                                : 960 + value * value * 2;
    return (struct bytes){memset(text, 'A' + (int)value, length), length};
}

static struct rope reserve_list(struct run *run, size_t room)
{
    fixture_reserve(run->store, room, false);
    struct key key = fixture_find(run->store, BYTES("list"), KEY_WRITE);
    if (key.entry == NULL)
        key_put_rooted(&key, TYPE_LIST, NO_EXPIRY);
    return rope_of_entry(&run->store->arena, key.entry);
}

static void model_splice(struct run *run, size_t at, size_t removed, size_t added)
{
    memmove(&run->items[at + added], &run->items[at + removed],
            (run->length - at - removed) * sizeof(struct item));
    run->length += added - removed;
}

static void push_some(struct run *run, enum side side, size_t count)
{
    count = MIN(run->flavour == LONG_BYTES ? count % 20 : count, MODEL_CAPACITY - 1 - run->length);
    size_t first = side == LEFT ? 0 : run->length;
    model_splice(run, first, 0, count);
    char text[LONGEST];
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        struct item item = run->items[side == LEFT ? count - 1 - i : first + i] = new_item(run);
        bytes += item_bytes(item, text).length + sizeof("$0\r\n\r\n") - 1;
    }
    struct rope list = reserve_list(run, list_push_room(count, bytes));
    for (size_t i = 0; i < count; i++) {
        struct item item = run->items[side == LEFT ? count - 1 - i : first + i];
        struct element element = element_of_bytes(item_bytes(item, text));
        list_push(&list, side, &element);
    }
}

static void edit_one(struct run *run, bool inserts, enum side side)
{
    char text[LONGEST];
    struct item item = new_item(run);
    struct element element = element_of_bytes(item_bytes(item, text));
    struct rope list = reserve_list(run, list_edit_room(1, element.length));
    size_t at = random_below(&run->seed, run->length);
    if (inserts) {
        list_insert(&list, at, side, &element);
        at += side == RIGHT;
        model_splice(run, at, 0, 1);
    } else {
        list_set(&list, at, &element);
    }
    run->items[at] = item;
}

static void remove_equal(struct run *run, enum side from, size_t limit)
{
    char text[LONGEST];
    char other[LONGEST];
    struct bytes sought = item_bytes(run->items[random_below(&run->seed, run->length)], text);
    struct element element = element_of_bytes(sought);
    struct rope list = reserve_list(run, 0);
    struct list_matches matches = list_find(&list, from, &element, limit);
    list = reserve_list(run, list_edit_room(matches.blocks, 0));
    list_remove(&list, from, &element, matches);

    size_t kept = 0;
    for (size_t i = 0; i < run->length; i++) {
        struct item item = run->items[from == LEFT ? i : run->length - 1 - i];
        if (i - kept == limit || !bytes_equal(item_bytes(item, other), sought))
            run->items[from == LEFT ? kept++ : run->length - ++kept] = item;
    }
    assert_int_equal(matches.count, run->length - kept);
    model_splice(run, from == LEFT ? kept : 0, matches.count, 0);
}

static void expect_range(struct run *run, enum side from, size_t skipped, size_t count)
{
    struct rope list = reserve_list(run, 0);
    assert_int_equal(list_length(&list), run->length);
    struct list_reader reader = list_read(&list, from, skipped, count);
    size_t seen = 0;
    while (list_next_run(&reader)) {
        struct element elements[BLOCK_MAX_ELEMENTS];
        block_read(list.arena, reader.block, reader.first, reader.count, elements);
        assert_int_equal(reader.position, from == LEFT
                                              ? skipped + seen
                                              : run->length - skipped - seen - reader.count);
        for (size_t i = 0; i < reader.count; i++) {
            char text[DECIMAL_ROOM];
            char expected[LONGEST];
            struct bytes bytes = item_bytes(run->items[reader.position + i], expected);
            assert_int_equal(
                value_compare(element_value(list.arena, &elements[i], text), value_of_bytes(bytes)),
                0);
        }
        seen += reader.count;
    }
    assert_int_equal(seen, MIN(count, run->length - skipped));
}

static void take_step(struct run *run, unsigned scale)
{
    enum side side = random_below(&run->seed, 2);
    size_t count = 1 + random_below(&run->seed, 1U << random_below(&run->seed, scale));
    uint64_t action = run->length == 0 ? 0 : random_below(&run->seed, 10);
    if (action < 3) {
        push_some(run, side, count);
    } else if (action < 5 || run->length + 1 >= MODEL_CAPACITY) {
        count = MIN(count, run->length);
        struct rope list = reserve_list(run, 0);
        list_trim(&list, side, count);
        model_splice(run, side == LEFT ? 0 : run->length - count, count, 0);
    } else if (action < 8) {
        edit_one(run, action > 5, side);
    } else if (action == 8) {
        remove_equal(run, side, count);
    } else {
        expect_range(run, side, random_below(&run->seed, run->length), count);
    }
}

static void run_against_model(uint64_t seed, unsigned steps, unsigned scale, unsigned flavours)
{
    struct run *run = calloc(1, sizeof(*run));
    run->store = fixture_store(STORE_SIZE);
    run->seed = seed;
    for (unsigned step = 1; step <= steps; step++) {
        if (random_below(&run->seed, 8) == 0)
            run->flavour = random_below(&run->seed, flavours);
        take_step(run, scale);
        if (step % 100 == 0) {
            fixture_compact(run->store);
            struct rope list = reserve_list(run, 0);
            list_check(&list);
            store_check(run->store);
            expect_range(run, LEFT, 0, UINT32_MAX);
        }
    }
    region_unmap(run->store, STORE_SIZE);
    free(run);
}

TEST(short_lists_match_the_model)
{
    run_against_model(1, 8000, 2, FLAVOURS);
}

TEST(long_lists_match_the_model)
{
    run_against_model(2, 2000, 13, FLAVOURS);
}

TEST(lists_of_integers_match_the_model)
{
    run_against_model(3, 2000, 12, ANY_INTEGERS + 1);
}

static size_t timeline_size(size_t length, size_t pushes, enum side side)
{
    static struct run run;
    run = (struct run){.store = fixture_store(16 * MB), .now_ms = 500000000000};
    struct rope list;
    for (size_t i = 0; i < pushes; i++) {
        struct element id = {.id = next_timeline_id(&run.seed, &run.now_ms), .is_id = true};
        list = reserve_list(&run, list_push_room(1, DECIMAL_MAX_LENGTH));
        if (i == 0)
            list_push(&list, side, &id);
        else
            list_push_capped(&list, side, &id, length);
    }
    size_t size = node_tree_size(list.arena, *list.root);
    region_unmap(run.store, 16 * MB);
    return size;
}

TEST(timelines_are_packed_however_long_they_have_turned_over)
{
    for (size_t pushes = 800; pushes < 3000; pushes += 277) {
        assert_in_range(timeline_size(800, pushes, LEFT), 800 * 3, 800 * 21 / 4);
        assert_in_range(timeline_size(800, pushes, RIGHT), 800 * 3, 800 * 21 / 4);
    }
    assert_in_range(timeline_size(3, 1000, LEFT), 1, 96);
}

TEST(sparse_blocks_merge)
{
    static struct run run;
    run = (struct run){.store = fixture_store(STORE_SIZE)};
    struct element common = element_of_bytes(BYTES("a common record here"));
    struct element rare = element_of_bytes(BYTES("a rare record, there"));
    struct rope list = reserve_list(&run, list_push_room(100000, 2000000));
    for (size_t i = 0; i < 100000; i++)
        list_push(&list, RIGHT, i % 100 == 0 ? &rare : &common);
    struct list_matches matches = list_find(&list, LEFT, &common, UINT32_MAX);
    list = reserve_list(&run, list_edit_room(matches.blocks, 0));
    list_remove(&list, LEFT, &common, matches);
    list_check(&list);
    assert_int_equal(list_length(&list), 1000);
    assert_in_range(node_tree_size(list.arena, *list.root), 20000, 26000);
    region_unmap(run.store, STORE_SIZE);
}

static int compare_descending(const void *a, const void *b)
{
    int64_t first = ((const struct item *)a)->value;
    int64_t second = ((const struct item *)b)->value;
    return (first < second) - (first > second);
}

TEST(a_selection_is_the_top_of_the_sorted_list)
{
    static struct run run;
    static int64_t memory[ID_SELECTION_CAPACITY(1000)];
    run = (struct run){.store = fixture_store(16 * MB), .seed = 5};
    for (unsigned i = 0; i < 60; i++) {
        run.flavour = i % 3;
        push_some(&run, i % 2, 100);
    }
    struct rope list = reserve_list(&run, 0);
    qsort(run.items, run.length, sizeof(struct item), compare_descending);

    for (unsigned round = 0; round < 300; round++) {
        size_t wanted = random_below(&run.seed, 1000 >> round % 8);
        size_t at = random_below(&run.seed, run.length);
        int64_t before = run.items[at].value;
        int64_t after = run.items[at + random_below(&run.seed, run.length - at)].value;
        struct id_selection selection = id_selection_start(memory, wanted);
        id_selection_keep_below(&selection, before);
        id_selection_keep_above(&selection, after);
        assert_true(id_selection_add_list(&selection, &list));

        size_t count = 0;
        for (at++; at < run.length && count < wanted && run.items[at].value > after; at++) {
            if (run.items[at].value != run.items[at - 1].value)
                assert_int_equal(selection.ids[count++], run.items[at].value);
        }
        assert_int_equal(selection.count, count);
    }
    region_unmap(run.store, 16 * MB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_lists_match_the_model),
        cmocka_unit_test(long_lists_match_the_model),
        cmocka_unit_test(lists_of_integers_match_the_model),
        cmocka_unit_test(timelines_are_packed_however_long_they_have_turned_over),
        cmocka_unit_test(sparse_blocks_merge),
        cmocka_unit_test(a_selection_is_the_top_of_the_sorted_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
