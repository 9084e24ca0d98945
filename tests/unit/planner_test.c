// The planner against its rules, over seeded histories and for each way in which a node can die.
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "api/cluster_encoding.h"
#include "base/random.h"
#include "tests/bench/planner_model.h"

static bool holds(const struct cluster_map *map, unsigned slot, unsigned node)
{
    uint16_t holders[PLAN_MAX_MEMBERS];
    for (unsigned i = slot_plan_holders(&map->slots[slot], holders); i-- > 0;) {
        if (model_node_of(map, holders[i]) == node)
            return true;
    }
    return false;
}

// Whoever holds a slot in the next map has its data, and no data is given up needlessly.
static void check_step(const struct model *model)
{
    const struct cluster_map *map = &model->map;
    const struct cluster_map *next = &model->next;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        const struct slot_plan *old = &map->slots[slot];
        uint16_t before[PLAN_MAX_MEMBERS];
        uint16_t after[PLAN_MAX_MEMBERS];
        unsigned alive = 0;
        for (unsigned i = slot_plan_holders(old, before); i-- > 0;)
            alive += model->nodes[model_node_of(map, before[i])].presence != NODE_ENDED;
        if (next->slots[slot].birth != old->birth) {
            CHECK(alive == 0);
            continue;
        }
        unsigned count = slot_plan_holders(&next->slots[slot], after);
        CHECK(count >= alive || count >= model->input.copies);
        for (unsigned i = 0; i < count; i++) {
            unsigned node = model_node_of(next, after[i]);
            bool has_learnt =
                i > 0 && old->learner != MEMBER_NONE && model_node_of(map, old->learner) == node;
            CHECK(has_learnt || holds(map, slot, node));
        }
    }
}

static void check_encoding(struct model *model)
{
    struct failure failure;
    struct bytes encoded = cluster_map_encode(&model->map);
    assert_true(cluster_map_decode(encoded, &model->next, &failure));
    struct bytes again = cluster_map_encode(&model->next);
    assert_true(bytes_equal(encoded, again));
    free((char *)encoded.data);
    free((char *)again.data);
}

static void take_steps(struct model *model, unsigned most)
{
    for (unsigned step = 0; step < most && model_plan(model); step++) {
        check_step(model);
        model_accept(model);
    }
    check_encoding(model);
    assert_in_range(model_most_peers(model), 0, CLUSTER_MAX_PEERS);
}

static void test_any_history_ends_safe_and_whole(UNUSED void **state)
{
    for (uint64_t seed = 1; seed <= 6; seed++) {
        uint64_t random = seed;
        struct model *model = model_create(1 + seed % 3);
        model->input.moves_per_node = 4096;
        unsigned domains = 1 + (unsigned)random_below(&random, 5);
        for (unsigned i = 0; i < 8; i++)
            model_add(model, i % domains, 1 + (unsigned)random_below(&random, 3));
        model_settle(model);
        for (unsigned event = 0; event < 5; event++) {
            struct planner_node *node =
                &model->nodes[random_below(&random, model->input.node_count)];
            uint64_t kind = random_below(&random, 4);
            if (kind == 0)
                model_add(model, (unsigned)random_below(&random, domains + 1), 2);
            else if (kind == 1)
                node->presence = NODE_ENDED;
            else if (kind == 2)
                node->serves = !node->serves;
            else
                model->input.copies = 1 + (unsigned)random_below(&random, 3);
            take_steps(model, 1 + (unsigned)random_below(&random, 3));
        }
        take_steps(model, 100);
        assert_false(model_plan(model));
        const struct planner_outlook *outlook = &model->outlook;
        assert_int_equal(
            outlook->unavailable + outlook->degraded + outlook->exposed + outlook->moving, 0);
        for (unsigned i = 0; i < model->map.member_count; i++)
            assert_true(model->nodes[model_node_of(&model->map, i)].serves);
        model_destroy(model);
    }
}

static struct model *formed(unsigned count, unsigned copies)
{
    struct model *model = model_create(copies);
    for (unsigned i = 0; i < count; i++)
        model_add(model, i, 1);
    model_settle(model);
    return model;
}

static void test_a_new_node_gets_its_share_and_nothing_else_moves(UNUSED void **state)
{
    static const unsigned shapes[][2] = {{3, 2}, {4, 1}, {7, 3}, {60, 2}, {5000, 2}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        unsigned count = shapes[i][0];
        struct model *model = formed(count, shapes[i][1]);
        model_add(model, count, 2);
        unsigned forecast = planner_forecast(&model->input, &model->map, &model->next);
        take_steps(model, 100);
        unsigned slots[CLUSTER_MAX_MEMBERS];
        model_count_slots(model, slots);
        unsigned share = shapes[i][1] * SLOT_COUNT / (count + 2);
        for (unsigned node = 0; node < count; node++)
            assert_in_range(slots[node], share, share + 1);
        assert_in_range(slots[count], 2 * share, 2 * share + 2);
        assert_in_range(model->copies_made, slots[count], slots[count] * 11 / 10);
        assert_in_range(forecast, slots[count], slots[count] * 11 / 10);

        // Every core of the node must get work, and each owns a range of slots.
        unsigned in_first_half = 0;
        for (unsigned slot = 0; slot < SLOT_COUNT / 2; slot++)
            in_first_half += holds(&model->map, slot, count);
        if (slots[count] > 100)
            assert_in_range(in_first_half, slots[count] * 4 / 10, slots[count] * 6 / 10);
        model_destroy(model);
    }
}

static void check_balance(const struct model *model)
{
    unsigned slots[CLUSTER_MAX_MEMBERS];
    model_count_slots(model, slots);
    unsigned share = model->input.copies * SLOT_COUNT / model->input.node_count;
    for (unsigned node = 0; node < model->input.node_count; node++)
        assert_in_range(slots[node], share * 96 / 100, share * 104 / 100);
}

static void test_balance_is_reached_within_the_limit_on_peers(UNUSED void **state)
{
    struct model *model = formed(200, 3);
    model_add(model, 200, 1);
    take_steps(model, 100);
    check_balance(model);
    assert_in_range(model->copies_made, 1, 3 * SLOT_COUNT / 201 * 11 / 10);

    // That node now has all the peers that it may, and must still be able to give slots away.
    for (unsigned node = 201; node < 221; node++)
        model_add(model, node, 1);
    take_steps(model, 100);
    check_balance(model);
    model_destroy(model);
}

static void test_the_order_of_nodes_does_not_matter(UNUSED void **state)
{
    struct model *model = formed(5, 2);
    struct bytes first = cluster_map_encode(&model->map);
    struct planner_node swapped = model->nodes[0];
    model->nodes[0] = model->nodes[3];
    model->nodes[3] = swapped;
    model->map.epoch = model->map.member_count = 0;
    model_settle(model);
    struct bytes second = cluster_map_encode(&model->map);
    assert_true(bytes_equal(first, second));
    free((char *)first.data);
    free((char *)second.data);
    model_destroy(model);
}

// Plans with each present node of three missing those in its mask. Returns a mask of the dead.
static unsigned judge(struct model *model, const unsigned missed[3], uint32_t ms)
{
    struct node_report *reports[3];
    for (unsigned i = 0; i < 3; i++) {
        struct node_report *report = reports[i] = node_report_allocate(3, 0);
        report->epoch = model->map.epoch;
        for (unsigned peer = 0; peer < 3; peer++)
            report->peers[peer] = (struct peer_silence){peer + 1, missed[i] >> peer & 1 ? ms : 0};
        model->nodes[i].report = model->nodes[i].presence == NODE_PRESENT ? report : NULL;
    }
    bool dead[3];
    planner_plan(&model->input, &model->map, &model->next, &model->outlook, dead);
    for (unsigned i = 0; i < 3; i++)
        free(reports[i]);
    return dead[0] | dead[1] << 1 | dead[2] << 2;
}

static void test_who_is_dead(UNUSED void **state)
{
    struct model *model = formed(3, 2);
    const unsigned first_cut_off[] = {6, 1, 1};
    const unsigned one_link[] = {2, 1, 0};
    const unsigned stale_accuser[] = {6, 0, 0};
    assert_int_equal(judge(model, first_cut_off, SILENCE_WITH_DAEMON_MS - 1), 0);
    assert_int_equal(judge(model, first_cut_off, SILENCE_WITH_DAEMON_MS), 1);
    assert_int_equal(judge(model, first_cut_off, SILENCE_OF_LAST_COPY_MS), 1);
    assert_int_equal(judge(model, one_link, SILENCE_WITH_DAEMON_MS), 0);
    assert_in_range(judge(model, one_link, SILENCE_OF_ONE_LINK_MS), 1, 2);
    assert_int_equal(judge(model, stale_accuser, SILENCE_OF_LAST_COPY_MS), 0);
    model->nodes[0].presence = NODE_UNATTENDED;
    assert_int_equal(judge(model, first_cut_off, 0), 0);
    assert_int_equal(judge(model, first_cut_off, SILENCE_WITHOUT_DAEMON_MS), 1);
    model_destroy(model);
}

static void test_a_last_copy_is_waited_for(UNUSED void **state)
{
    struct model *model = formed(3, 2);
    const unsigned two_lost[] = {0, 0, 3};
    model->nodes[0].presence = model->nodes[1].presence = NODE_UNATTENDED;
    // They may be serving each other, cut off from the rest.
    assert_int_equal(judge(model, two_lost, SILENCE_OF_LAST_COPY_MS), 3);
    assert_int_equal(model->outlook.emptied, 0);
    model->nodes[0].presence = NODE_ENDED;
    judge(model, two_lost, SILENCE_OF_LAST_COPY_MS - 1);
    assert_int_equal(model->outlook.emptied, 0);
    judge(model, two_lost, SILENCE_OF_LAST_COPY_MS);
    assert_in_range(model->outlook.emptied, SLOT_COUNT / 3, SLOT_COUNT / 3 + 1);
    model_destroy(model);
}

static void test_a_silent_only_copy_starts_empty_on_its_witness(UNUSED void **state)
{
    struct model *model = formed(3, 1);
    model->nodes[0].presence = NODE_UNATTENDED;
    judge(model, (const unsigned[]){0, 1, 1}, SILENCE_WITHOUT_DAEMON_MS);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        const struct slot_plan *old = &model->map.slots[slot];
        const struct slot_plan *plan = &model->next.slots[slot];
        bool is_lost = holds(&model->map, slot, 0);
        assert_int_equal(plan->birth, is_lost ? model->next.epoch : 1);
        assert_int_equal(model_node_of(&model->next, plan->primary),
                         model_node_of(&model->map, is_lost ? old->witness : old->primary));
    }
    model_destroy(model);
}

static void test_a_primary_that_declines_gives_way_to_a_replica(UNUSED void **state)
{
    struct model *model = formed(3, 3);
    unsigned decliner = model_node_of(&model->map, model->map.slots[0].primary);
    model->success->slots[0].progress = SLOT_NOT_PRIMARY;
    assert_true(model_plan(model));
    const struct slot_plan *plan = &model->next.slots[0];
    assert_false(holds(&model->next, 0, decliner));
    assert_int_not_equal(plan->replicas[0], MEMBER_NONE);
    assert_int_equal(plan->birth, model->map.slots[0].birth);
    assert_int_equal(plan->yielding, MEMBER_NONE);
    model_destroy(model);
}

static void test_damaged_bytes_are_refused_or_sound(UNUSED void **state)
{
    struct model *model = formed(3, 2);
    model_add(model, 3, 1);
    take_steps(model, 2);
    struct bytes encoded = cluster_map_encode(&model->map);
    struct bytes report = node_report_encode(model->success);
    struct failure failure;
    uint64_t random = 1;
    for (unsigned i = 0; i < 200; i++) {
        struct bytes victim = i % 2 ? encoded : report;
        char *byte = (char *)victim.data + random_below(&random, i % 4 < 2 ? 100 : victim.length);
        char was = *byte;
        *byte = (char)random_next(&random);
        free(node_report_decode(victim, &failure));
        if (cluster_map_decode(victim, &model->map, &failure) && i % 8 == 1)
            model_plan(model);
        *byte = was;
        victim.length = random_below(&random, victim.length);
        assert_false(cluster_map_decode(victim, &model->map, &failure));
        assert_null(node_report_decode(victim, &failure));
    }
    ((char *)encoded.data)[4]++;
    assert_false(cluster_map_decode(encoded, &model->map, &failure));
    assert_non_null(strstr(failure.text, "upgrade"));
    free((char *)encoded.data);
    free((char *)report.data);
    model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_history_ends_safe_and_whole),
        cmocka_unit_test(test_a_new_node_gets_its_share_and_nothing_else_moves),
        cmocka_unit_test(test_balance_is_reached_within_the_limit_on_peers),
        cmocka_unit_test(test_the_order_of_nodes_does_not_matter),
        cmocka_unit_test(test_who_is_dead),
        cmocka_unit_test(test_a_last_copy_is_waited_for),
        cmocka_unit_test(test_a_silent_only_copy_starts_empty_on_its_witness),
        cmocka_unit_test(test_a_primary_that_declines_gives_way_to_a_replica),
        cmocka_unit_test(test_damaged_bytes_are_refused_or_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
