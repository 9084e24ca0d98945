// A primary, a replica and a learner, joined by their payloads alone. An argument is a number of
// seeds to run the random tests with.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "commands/families.h"
#include "tests/unit/effects_fixture.h"
#include "tests/unit/unit.h"

#define MB ((size_t)1 << 20)
#define START_MS INT64_C(1700000000000)
#define ROUNDS 24
#define FILLERS 120 // of 100 KB, which is more than the smallest store holds

enum hardship {
    NO_HARDSHIP,
    PRIMARY_EVICTS,
    PRIMARY_REFUSES,
    FOLLOWERS_EVICT,
    FOLLOWERS_REFUSE,
    REMOVALS_ARE_LOST,
};

struct trio {
    struct test_node *primary;
    struct test_node *replica;
    struct test_node *learner;
    enum hardship hardship;
    bool is_learning;
    size_t largest_payload;
    struct write_generator generator;
    struct made_request request;
};

static uint64_t seed_count = 1;

static struct trio *trio_start(uint64_t seed, enum hardship hardship, size_t spare)
{
    struct trio *trio = calloc(1, sizeof(*trio));
    CHECK(trio != NULL);
    bool primary_is_short =
        hardship == PRIMARY_EVICTS || hardship == PRIMARY_REFUSES || hardship == REMOVALS_ARE_LOST;
    bool followers_are_short = hardship == FOLLOWERS_EVICT || hardship == FOLLOWERS_REFUSE;
    trio->primary =
        node_start(primary_is_short ? 1 : 1 + seed % 2, seed, primary_is_short ? 0 : spare, true);
    trio->replica = node_start(1, seed + 1, followers_are_short ? 0 : spare, false);
    trio->learner = node_start(followers_are_short ? 1 : 3 - seed % 2, seed + 2,
                               followers_are_short ? 0 : spare, false);
    trio->primary->settings.evict = hardship != PRIMARY_REFUSES;
    trio->replica->settings.evict = trio->learner->settings.evict = hardship != FOLLOWERS_REFUSE;
    trio->hardship = hardship;
    trio->generator = (struct write_generator){.random = seed, .now_ms = START_MS};
    node_set_time(trio->primary, START_MS);
    // The learner has not heard of the tenant.
    node_set_tenant(trio->primary, 7);
    node_set_tenant(trio->replica, 7);
    return trio;
}

static void trio_stop(struct trio *trio)
{
    node_stop(trio->primary);
    node_stop(trio->replica);
    node_stop(trio->learner);
    free(trio);
}

static bool one_in(struct trio *trio, unsigned count)
{
    return random_below(&trio->generator.random, count) == 0;
}

static void deliver(struct trio *trio)
{
    for (size_t i = 0; i < trio->primary->emitted_count; i++) {
        const struct emitted *emitted = &trio->primary->emitted[i];
        struct bytes payload = {emitted->bytes, emitted->length};
        if (emitted->class == EFFECT_REMOVAL && trio->hardship == REMOVALS_ARE_LOST)
            continue;
        if (emitted->class != EFFECT_COPY)
            assert_int_equal(node_apply(trio->replica, emitted->slot, payload), EFFECT_APPLIED);
        else
            trio->largest_payload = MAX(trio->largest_payload, payload.length);
        if (trio->is_learning)
            assert_int_equal(node_apply(trio->learner, emitted->slot, payload), EFFECT_APPLIED);
    }
    node_forget_emitted(trio->primary);
}

static const char *run_on(struct trio *trio, struct test_node *node, const char *pattern)
{
    request_make(&trio->request, &trio->generator, pattern);
    return node_run(node, &trio->request);
}

static PRINTF_LIKE(2) const char *run(struct trio *trio, const char *format, ...)
{
    char pattern[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pattern, sizeof(pattern), format, arguments);
    va_end(arguments);
    const char *reply = run_on(trio, trio->primary, pattern);
    deliver(trio);
    return reply;
}

static void start_copy(struct trio *trio)
{
    struct slot_set slots;
    memset(&slots, 0xff, sizeof(slots));
    node_drop_all(trio->learner);
    trio->is_learning = true;
    for (unsigned i = 0; i < trio->primary->server->core_count; i++)
        effect_copy_start(trio->primary->effects, i, &slots);
}

static bool step_copy(struct trio *trio)
{
    bool has_ended = true;
    for (unsigned i = 0; i < trio->primary->server->core_count; i++)
        has_ended &= effect_copy_step(trio->primary->effects, i);
    deliver(trio);
    return has_ended;
}

static void pass_time(struct trio *trio, int64_t ms)
{
    trio->generator.now_ms += ms;
    node_set_time(trio->primary, trio->generator.now_ms);
    // Followers' clocks are far ahead, and must not matter.
    node_set_time(trio->replica, 2 * START_MS);
    node_set_time(trio->learner, 2 * START_MS);
    node_maintain(trio->primary);
    deliver(trio);
    node_maintain(trio->replica);
    node_maintain(trio->learner);
}

// Gives a few keys several pieces each.
static void grow_keys(struct trio *trio)
{
    static const char *const fills[][2] = {
        {"append", "%w"},   {"rpush", "1000*%m"},  {"hset", "200*%m,%n"},
        {"sadd", "250*%m"}, {"zadd", "200*%f,%m"}, {"badd", "200*%m,%n"},
    };
    trio->generator.favourite.length = 0;
    for (size_t type = 0; type < COUNT_OF(fills); type++) {
        unsigned tag = random_below(&trio->generator.random, GENERATED_TAGS);
        unsigned number = random_below(&trio->generator.random, GENERATED_KEYS_PER_TYPE);
        trio->primary->session.tenant = one_in(trio, 3);
        run(trio, "del {%u}%c%u", tag, GENERATED_TYPES[type], number);
        for (int i = type == TYPE_STRING ? 1 : 6; i > 0; i--)
            run(trio, "%s {%u}%c%u %s", fills[type][0], tag, GENERATED_TYPES[type], number,
                fills[type][1]);
    }
}

// Most writes go to a key that is being sent in pieces, if there is one.
static bool aim(struct trio *trio)
{
    struct write_generator *generator = &trio->generator;
    struct test_node *primary = trio->primary;
    static char name[32];
    generator->favourite.length = 0;
    generator->tag = random_below(&generator->random, GENERATED_TAGS);
    primary->session.tenant = one_in(trio, 3);
    unsigned store = random_below(&generator->random, primary->server->core_count);
    const struct unfinished *unfinished = &primary->effects->stores[store].copy.unfinished;
    if (!unfinished->is_open || unfinished->name[0] != '{' || one_in(trio, 5))
        return false;
    generator->favourite = (struct bytes){memcpy(name, unfinished->name, unfinished->name_length),
                                          unfinished->name_length};
    struct key key = server_key(primary->server, unfinished->tenant, generator->favourite);
    generator->favourite_type =
        GENERATED_TYPES[index_find(&key.keyspace->index, key.hash, key.name)->type];
    generator->tag = name[1] - '0';
    primary->session.tenant = unfinished->tenant;
    return true;
}

static void write_at_random(struct trio *trio)
{
    bool is_transaction = one_in(trio, 8);
    if (is_transaction)
        run(trio, "multi");
    for (int left = is_transaction ? 4 : 1; left > 0; left--) {
        request_make_random(&trio->request, &trio->generator, is_transaction);
        node_run(trio->primary, &trio->request);
    }
    if (is_transaction) {
        run_on(trio, trio->primary, "exec");
        size_t writes = 0;
        for (size_t i = 0; i < trio->primary->emitted_count; i++)
            writes += trio->primary->emitted[i].class == EFFECT_WRITE;
        assert_in_range(writes, 0, 1);
    }
    deliver(trio);
    if (trio->hardship != NO_HARDSHIP && one_in(trio, 20))
        run(trio, "set filler%u %%w", (unsigned)random_below(&trio->generator.random, FILLERS));
    if (one_in(trio, 10))
        pass_time(trio, 20);
}

// Returns how many writes were aimed at unfinished keys.
static size_t run_round(struct trio *trio)
{
    size_t aimed = 0;
    grow_keys(trio);
    start_copy(trio);
    while (!step_copy(trio)) {
        bool was_aimed = true;
        for (int i = 0; i < 40 && (was_aimed || i < 4); i++) {
            was_aimed = aim(trio);
            aimed += was_aimed;
            write_at_random(trio);
        }
    }
    for (int i = 0; i < 50; i++) {
        aim(trio);
        write_at_random(trio);
    }
    return aimed;
}

static void run_random_writes(enum hardship hardship, int rounds)
{
    bool may_lose = hardship == FOLLOWERS_EVICT || hardship == FOLLOWERS_REFUSE;
    size_t aimed = 0;
    size_t lost = 0;
    for (uint64_t seed = hardship; seed < hardship + seed_count * 2 - (hardship != NO_HARDSHIP);
         seed++) {
        struct trio *trio = trio_start(seed, hardship, 32 * MB);
        for (int i = 0; hardship != NO_HARDSHIP && i < FILLERS; i++)
            run(trio, "set filler%d %%w", i);
        for (int round = 0; round < rounds; round++) {
            aimed += run_round(trio);
            lost += nodes_compare(trio->primary, trio->replica, hardship == REMOVALS_ARE_LOST);
            lost += nodes_compare(trio->primary, trio->learner, hardship == REMOVALS_ARE_LOST);
            if (lost > 0 && !may_lose)
                fail_msg("seed %" PRIu64 " lost a key in round %d", seed, round);
        }
        if (hardship == PRIMARY_EVICTS)
            assert_true(server_key_totals(trio->primary->server).evicted > 0);
        trio_stop(trio);
    }
    assert_true(aimed > 0);
    assert_int_equal(lost > 0, may_lose);
}

TEST(every_write_command_is_generated)
{
    for (const struct command_family *const *family = command_families; *family != NULL; family++) {
        for (size_t i = 0; i < (*family)->count; i++) {
            const struct command *row = &(*family)->commands[i];
            if (row->flags & COMMAND_WRITE && !generator_covers(row->name))
                fail_msg("%s needs a pattern in write_generator.c", row->name);
        }
    }
}

TEST(random_writes_give_equal_copies)
{
    run_random_writes(NO_HARDSHIP, ROUNDS);
}

TEST(copies_stay_equal_while_the_primary_is_short_of_memory)
{
    run_random_writes(PRIMARY_EVICTS, ROUNDS / 6);
    run_random_writes(PRIMARY_REFUSES, ROUNDS / 6);
}

TEST(a_follower_that_is_short_of_memory_has_each_key_whole_or_not_at_all)
{
    run_random_writes(FOLLOWERS_EVICT, ROUNDS / 6);
    run_random_writes(FOLLOWERS_REFUSE, ROUNDS / 6);
}

TEST(a_key_whose_removal_was_lost_is_never_built_on)
{
    run_random_writes(REMOVALS_ARE_LOST, ROUNDS / 6);
}

TEST(the_copy_of_a_key_ends_however_fast_it_is_written)
{
    static const char *const writes[][2] = {
        {"rpush big 1000*%m", "rpush big 100*%m"},
        {"rpush big 1000*%m", "lpush big 100*%m"},
        {"append big %w", "append big %w"},
        {"sadd big 500*%m", "sadd big 30*%v"},
        {"zadd big 500*%f,%m", "zadd big 30*%f,%m"},
        {"hset big 500*%m,%v", "hset big 30*%v,%v"},
        {"badd big 500*%m,%v", "badd big 30*%v,%v"},
        {"rpush big 1000*%m", "lmove big big left right"},
        {"sadd big 500*%m", "sunionstore big big"},
    };
    struct trio *trio = trio_start(1, NO_HARDSHIP, 32 * MB);
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        run(trio, "del big");
        for (int filled = 0; filled < 8; filled++)
            run(trio, "%s", writes[i][0]);
        start_copy(trio);
        trio->largest_payload = 0;
        for (int steps = 0; !step_copy(trio); steps++) {
            assert_in_range(steps, 0, 20);
            // It is invisible until it is whole.
            struct key key = server_key(trio->learner->server, TENANT_DEFAULT, BYTES("big"));
            const struct entry *entry = index_find(&key.keyspace->index, key.hash, key.name);
            assert_true(entry == NULL || entry_expiry(entry) == EXPIRY_UNFINISHED ||
                        nodes_compare(trio->primary, trio->learner, false) == 0);
            for (int written = 0; written < 8; written++)
                run(trio, "%s", writes[i][1]);
        }
        assert_int_equal(nodes_compare(trio->primary, trio->learner, false), 0);
        assert_in_range(trio->largest_payload, 1, 24 << 10);
    }
    trio_stop(trio);
}

TEST(a_write_of_several_keys_in_one_slot_is_one_payload_of_its_own_size)
{
    static const char *const writes[] = {"mset {t}a 1 {t}b 2 {t}c 3", "del {t}a {t}b",
                                         "msetnx {t}a 1 {t}b 2", "unlink {t}a {t}c",
                                         "mset 500*k,v k %w"};
    struct trio *trio = trio_start(1, NO_HARDSHIP, 0);
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        run_on(trio, trio->primary, writes[i]);
        assert_int_equal(trio->primary->emitted_count, 1);
        assert_in_range(trio->primary->emitted[0].length, 1, trio->request.length);
        deliver(trio);
        assert_int_equal(nodes_compare(trio->primary, trio->replica, false), 0);
    }
    trio_stop(trio);
}

TEST(whole_keyspace_commands_cover_only_the_slots_that_a_node_leads)
{
    struct trio *trio = trio_start(1, NO_HARDSHIP, 0);
    struct test_node *node = trio->replica;
    node_set_time(node, START_MS);
    for (int i = 0; i < 3000; i++)
        run(trio, "set {theirs}%d v px 1", i);
    assert_string_equal(run_on(trio, node, "randomkey"), "$-1\r\n");
    effects_assign(node->effects, slot_of_key(BYTES("own")), true, false);
    run_on(trio, node, "set own v");
    node->session.tenant = 1;
    run_on(trio, node, "set own v");
    node->session.tenant = TENANT_DEFAULT;

    assert_string_equal(run_on(trio, node, "dbsize"), ":1\r\n");
    assert_string_equal(run_on(trio, node, "keys *"), "*1\r\n$3\r\nown\r\n");
    assert_string_equal(run_on(trio, node, "scan 0 count 9999"),
                        "*2\r\n$1\r\n0\r\n*1\r\n$3\r\nown\r\n");
    assert_string_equal(run_on(trio, node, "randomkey"), "$3\r\nown\r\n");
    for (int i = 0; i < 3; i++) {
        assert_string_equal(run_on(trio, node, "flushall"), "+OK\r\n");
        assert_string_equal(run_on(trio, node, "keys *"), "*0\r\n");
        assert_string_equal(run_on(trio, node, "dbsize"), ":0\r\n");
        assert_string_equal(run_on(trio, node, i < 2 ? "incr {own}n" : "get own"),
                            i < 2 ? ":1\r\n" : "$-1\r\n");
    }
    node->session.tenant = 1;
    assert_string_equal(run_on(trio, node, "get own"), "$1\r\nv\r\n");
    for (int i = 0; i < 100; i++) {
        node_set_time(node, START_MS + (int64_t)10 * i);
        node_maintain(node);
    }
    assert_int_equal(node->server->stores[0]->keyspaces[TENANT_DEFAULT].index.count, 3000);
    trio_stop(trio);
}

TEST(a_tenant_gets_the_keys_that_came_before_it_if_its_generation_is_theirs)
{
    for (uint64_t generation = 7; generation <= 8; generation++) {
        struct trio *trio = trio_start(0, NO_HARDSHIP, 0);
        struct test_node *node = trio->learner;
        trio->is_learning = true;
        trio->primary->session.tenant = 1;
        run(trio, "set key v");
        node_set_tenant(node, generation);
        effects_assign(node->effects, slot_of_key(BYTES("key")), true, false);
        node->session.tenant = tenant_find(&node->server->tenants, BYTES(FIXTURE_TENANT));
        assert_string_equal(run_on(trio, node, "exists key"),
                            generation == 7 ? ":1\r\n" : ":0\r\n");
        trio_stop(trio);
    }
}

static void apply_damaged(struct trio *trio, const struct emitted *emitted, size_t *malformed)
{
    uint64_t *random = &trio->generator.random;
    size_t length = one_in(trio, 4) ? 1 + random_below(random, emitted->length) : emitted->length;
    char *bytes = malloc(length);
    CHECK(bytes != NULL);
    memcpy(bytes, emitted->bytes, length);
    for (int i = 0; i < 2; i++) {
        size_t at = random_below(random, one_in(trio, 2) ? length : MIN(length, 32));
        bytes[at] = (char)(one_in(trio, 2) ? bytes[at] ^ 1 << random_below(random, 8)
                                           : (int)random_below(random, 256));
    }
    *malformed +=
        node_apply(trio->learner, emitted->slot, (struct bytes){bytes, length}) == EFFECT_MALFORMED;
    free(bytes);
}

TEST(damaged_payloads_leave_the_store_sound)
{
    struct trio *trio = trio_start(0, NO_HARDSHIP, 0);
    size_t malformed = 0;
    for (size_t i = 0; i < 2000 * seed_count; i++) {
        if (i % 500 == 0) {
            grow_keys(trio);
            start_copy(trio);
        }
        aim(trio);
        request_make_random(&trio->request, &trio->generator, false);
        node_run(trio->primary, &trio->request);
        if (i % 20 == 0)
            effect_copy_step(trio->primary->effects, 0);
        for (size_t at = 0; at < 4 * MIN(trio->primary->emitted_count, 8); at++)
            apply_damaged(trio, &trio->primary->emitted[at / 4], &malformed);
        deliver(trio);
    }
    assert_true(malformed > 0);
    trio_stop(trio);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        seed_count = strtoul(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_write_command_is_generated),
        cmocka_unit_test(random_writes_give_equal_copies),
        cmocka_unit_test(copies_stay_equal_while_the_primary_is_short_of_memory),
        cmocka_unit_test(a_follower_that_is_short_of_memory_has_each_key_whole_or_not_at_all),
        cmocka_unit_test(a_key_whose_removal_was_lost_is_never_built_on),
        cmocka_unit_test(the_copy_of_a_key_ends_however_fast_it_is_written),
        cmocka_unit_test(a_write_of_several_keys_in_one_slot_is_one_payload_of_its_own_size),
        cmocka_unit_test(whole_keyspace_commands_cover_only_the_slots_that_a_node_leads),
        cmocka_unit_test(a_tenant_gets_the_keys_that_came_before_it_if_its_generation_is_theirs),
        cmocka_unit_test(damaged_payloads_leave_the_store_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
