// Runs each random write with too little memory and too few reply buffers, and then with a page
// more each time until it succeeds, so that it is refused at every point where it asks for either.
// A twin with plenty shows what it should do. An argument is a number of seeds.
#include <stdlib.h>

#include "base/random.h"
#include "engine/core.h"
#include "tests/unit/effects_fixture.h"
#include "tests/unit/unit.h"

#define START_MS INT64_C(1700000000000)
#define SPARE ((size_t)8 << 20)
#define WRITES 10000
#define MOST_KEYS 4
#define MOST_PAGES 4096
#define REPLY_PAGES 64

struct trial {
    struct test_node *node;
    struct test_node *twin;
    struct write_generator generator;
    struct made_request request;
    size_t memory_refusals;
    size_t buffer_refusals;
    void *withheld[MOST_PAGES];
    _Alignas(struct chunk) char reply_memory[REPLY_PAGES * CHUNK_PAGE_SIZE];
};

enum outcome {
    SUCCEEDED,
    LACKED_MEMORY,
    LACKED_BUFFERS,
};

static uint64_t seed_count = 1;

// No pool at all, then a small chunk, then pages.
static struct chunk_pool pool_of(struct trial *trial, size_t level)
{
    struct chunk_pool pool = {0};
    CHECK(level <= REPLY_PAGES);
    if (level == 1)
        chunk_pool_add_small(&pool, trial->reply_memory, CHUNK_SMALL_SIZE);
    else if (level > 1)
        chunk_pool_add_pages(&pool, trial->reply_memory, (level - 1) * CHUNK_PAGE_SIZE);
    return pool;
}

static enum outcome run_with_pool(struct trial *trial, struct chunk_pool pool)
{
    struct test_node *node = trial->node;
    const struct made_request *request = &trial->request;
    struct call *call = &node->engine->cores[0]->call;
    struct route route;
    route_request(node->server, request->argv, request->argc, &route);
    call->session = &node->session;
    call->now_ms = node->now_ms;
    call_prepare(call, &route, request->argv, request->argc, request->length);
    struct byte_queue out = {.pool = &pool};
    if (!call_execute(call, &out)) {
        assert_int_equal(out.length + pool.used_page_count + pool.used_small_count, 0);
        return LACKED_BUFFERS;
    }
    size_t length = MIN(out.length, sizeof(node->reply) - 1);
    struct byte_cursor cursor = byte_queue_seek(&out, 0);
    byte_cursor_copy(&cursor, node->reply, length);
    node->reply[length] = '\0';
    byte_queue_clear(&out);
    return strncmp(node->reply, "-OOM", strlen("-OOM")) == 0 ? LACKED_MEMORY : SUCCEEDED;
}

static size_t digest_keys(struct trial *trial, struct test_node *node, uint64_t *digests)
{
    const struct made_request *request = &trial->request;
    const struct command *command =
        command_resolve(&node->server->commands, request->argv, request->argc);
    struct key_layout layout = command_keys(command, request->argv, request->argc);
    CHECK(layout.count <= MOST_KEYS);
    for (size_t i = 0; i < layout.count; i++)
        digests[i] = node_digest(node, request->argv[key_layout_position(&layout, i)]);
    return layout.count;
}

static void run_until_it_fits(struct trial *trial)
{
    struct store *store = trial->node->server->stores[0];
    uint64_t before[MOST_KEYS];
    uint64_t after[MOST_KEYS];
    uint64_t now[MOST_KEYS];
    uint64_t random = random_next(&trial->generator.random);
    size_t key_count = digest_keys(trial, trial->twin, before);
    trial->twin->server->stores[0]->random = random;
    const char *expected = node_run(trial->twin, &trial->request);
    digest_keys(trial, trial->twin, after);

    size_t withheld = 0;
    while (store->arena.free_page_count >= arena_pages_for(0))
        trial->withheld[withheld++] = arena_lend_page(&store->arena);
    for (size_t level = 0;;) {
        store->random = random;
        enum outcome outcome = run_with_pool(trial, pool_of(trial, level));
        digest_keys(trial, trial->node, now);
        if (memcmp(now, outcome == SUCCEEDED ? after : before, key_count * sizeof(*now)) != 0)
            fail_msg("%.*s left a key wrong, and said %s", (int)trial->request.argv[0].length,
                     trial->request.argv[0].data, trial->node->reply);
        if (outcome == SUCCEEDED)
            break;
        if (outcome == LACKED_BUFFERS) {
            trial->buffer_refusals += level++ > 0;
        } else {
            trial->memory_refusals++;
            assert_true(withheld > 0);
            arena_return_page(&store->arena, trial->withheld[--withheld]);
        }
    }
    assert_string_equal(trial->node->reply, expected);
    while (withheld > 0)
        arena_return_page(&store->arena, trial->withheld[--withheld]);
}

// A record that found no memory comes as NULL, and the replica is then copied afresh.
static void ignore_record(UNUSED struct effect_sink *sink, UNUSED enum effect_class class,
                          UNUSED unsigned slot, UNUSED const struct byte_queue *payload)
{
}

static void run_seed(uint64_t seed, bool is_recorded)
{
    struct trial *trial = calloc(1, sizeof(*trial));
    CHECK(trial != NULL);
    trial->generator = (struct write_generator){.random = seed, .now_ms = START_MS};
    struct test_node *nodes[] = {trial->node = node_start(1, seed, SPARE, true),
                                 trial->twin = node_start(1, seed, SPARE, true)};
    trial->node->settings.evict = false;
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        nodes[i]->sink.emit = ignore_record;
        if (!is_recorded)
            nodes[i]->server->journal = NULL;
    }
    for (unsigned step = 0; step < WRITES; step++) {
        trial->generator.now_ms++;
        for (size_t i = 0; i < COUNT_OF(nodes); i++)
            node_set_time(nodes[i], trial->generator.now_ms);
        request_make_random(&trial->request, &trial->generator, false);
        run_until_it_fits(trial);
    }
    print_message("%d writes were refused memory %zu times, and more buffers %zu times\n", WRITES,
                  trial->memory_refusals, trial->buffer_refusals);
    assert_true(trial->memory_refusals > WRITES && trial->buffer_refusals > 0);
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        node_stop(nodes[i]);
    free(trial);
}

TEST(a_write_that_is_refused_at_any_point_changes_nothing)
{
    for (uint64_t seed = 1; seed <= seed_count; seed++)
        run_seed(seed, false);
}

TEST(the_same_holds_while_writes_are_recorded_for_replicas)
{
    for (uint64_t seed = 1; seed <= seed_count; seed++)
        run_seed(seed_count + seed, true);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        seed_count = strtoul(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_is_refused_at_any_point_changes_nothing),
        cmocka_unit_test(the_same_holds_while_writes_are_recorded_for_replicas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
