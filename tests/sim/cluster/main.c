// Runs a cluster of real engines and the real planner through faults, and checks what clients see.
//
//   cluster_test                 a few seeds
//   cluster_test COUNT [FIRST]   that many seeds
//   cluster_test --seed SEED     one, with a trace
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/sim/cluster/faults.h"

// Among them are each weather but the calm one, and each number of copies.
#define USUAL_FIRST_SEED 1
#ifdef __SANITIZE_ADDRESS__
#define USUAL_SEEDS 1
#else
#define USUAL_SEEDS 3
#endif
#define TICK_NS NS_PER_MS
#define STORM_NS (12 * NS_PER_SECOND)
#define LONGEST_FAULT_NS (10 * NS_PER_SECOND)
#define SETTLING_NS (60 * NS_PER_SECOND)
// A node keeps a slot that it has lost until its last grant has ended.
#define DROPPING_NS NS_PER_SECOND

static void tick(struct simulation *simulation)
{
    world_pass(TICK_NS);
    faults_mend(simulation);
    unsigned first = world_below(BOX_COUNT);
    for (unsigned i = 0; i < BOX_COUNT; i++) {
        struct box *box = &simulation->boxes[(first + i) % BOX_COUNT];
        if (box_runs(box))
            box_step(box);
    }
    clients_step(&simulation->clients);
    control_step(&simulation->control);
}

static bool is_settled(struct simulation *simulation)
{
    for (unsigned from = 0; from < BOX_COUNT; from++) {
        for (unsigned to = 0; to < BOX_COUNT; to++) {
            if (world_now_ns() < simulation->wire.cut_until_ns[from][to])
                return false;
        }
    }
    return simulation->control.planned_ns > simulation->harm_ends_ns &&
           control_is_settled(&simulation->control);
}

static bool is_idle(struct simulation *simulation)
{
    return clients_are_idle(&simulation->clients);
}

static bool has_read_all(struct simulation *simulation)
{
    return memchr(simulation->clients.has_last_read, false, LIST_COUNT) == NULL;
}

static void run_until(struct simulation *simulation, bool (*is_reached)(struct simulation *),
                      const char *goal)
{
    uint64_t deadline_ns = world_now_ns() + LONGEST_FAULT_NS + SETTLING_NS;
    while (!is_reached(simulation)) {
        if (world_now_ns() > deadline_ns)
            world_fail("the cluster does not %s", goal);
        tick(simulation);
    }
}

static void set_up(struct simulation *simulation, uint64_t seed)
{
    struct control *control = &simulation->control;
    simulation->weather = seed % WEATHER_COUNT;
    control->copies = 1 + seed % CLUSTER_MAX_COPIES;
    control->moves_per_node = 1024 << world_below(4);
    control->boxes = simulation->boxes;
    simulation->wire.most_delay_ns = world_between_ms(1, world_one_in(3) ? 20 : 3);
    simulation->history.may_lose = simulation->weather >= WEATHER_EVICTING;
    // A third copy may still have a list that the new primary had evicted.
    simulation->history.may_come_back =
        simulation->weather == WEATHER_EVICTING && control->copies == 3;
    unsigned serving = 3 + world_below(NODE_COUNT - 2);
    for (unsigned host = 0; host < BOX_COUNT; host++) {
        simulation->boxes[host] =
            (struct box){.wire = &simulation->wire, .host = host, .is_proxy = host >= NODE_COUNT};
        control->daemons[host].serves = host < serving;
    }
    clients_start(&simulation->clients, &simulation->wire, &simulation->history);
    simulation->clients.are_paused = true;
    simulation->clients.fills_memory = simulation->weather == WEATHER_EVICTING && world_one_in(3);
}

// Each holder has what the last read saw, unless it has evicted it, and no other node has anything.
static void check_copies(struct simulation *simulation)
{
    const struct cluster_map *map = control_map(&simulation->control);
    bool evicts = simulation->weather == WEATHER_EVICTING;
    for (unsigned list = 0; list < LIST_COUNT; list++) {
        char text[LIST_NAME_SIZE];
        struct bytes name = list_name(list, text);
        uint16_t holders[PLAN_MAX_MEMBERS];
        unsigned count = slot_plan_holders(&map->slots[slot_of_key(name)], holders);
        if (count != simulation->control.copies)
            world_fail("list %u has %u copies", list, count);
        for (unsigned host = 0; host < NODE_COUNT; host++) {
            const struct box *box = &simulation->boxes[host];
            bool holds = false;
            for (unsigned i = 0; i < count; i++)
                holds |= map->members[holders[i]].incarnation == box->membership->incarnation;
            size_t length = box_list_length(box, name);
            size_t expected = holds ? simulation->clients.last_lengths[list] : 0;
            if (length != expected && !(holds && evicts && MIN(length, expected) == 0))
                world_fail("node %u has %zu of list %u, and not %zu", host, length, list, expected);
        }
    }
}

static void wind_down(struct simulation *simulation)
{
    struct clients *clients = &simulation->clients;
    world_trace("faults stop");
    run_until(simulation, is_settled, "settle");
    clients->are_paused = true;
    run_until(simulation, is_idle, "answer");
    for (uint64_t until_ns = world_now_ns() + DROPPING_NS; world_now_ns() < until_ns;)
        tick(simulation);
    memset(clients->has_last_read, 0, sizeof(clients->has_last_read));
    clients->only_read = true;
    clients->are_paused = false;
    run_until(simulation, has_read_all, "serve every list");
    check_copies(simulation);
    if (simulation->weather == WEATHER_CALM && clients->error_count > 0)
        world_fail("%zu requests failed, with no fault", clients->error_count);
    if (clients->acknowledged_count == 0)
        world_fail("no write was acknowledged");
}

static void run_seed(uint64_t seed, bool is_traced)
{
    static const char *const weathers[] = {"calm", "bearable", "evicting", "reckless"};
    struct simulation *simulation = calloc(1, sizeof(*simulation));
    CHECK(simulation != NULL);
    world_start(seed, is_traced);
    set_up(simulation, seed);
    printf("seed %" PRIu64 ", %s, %u copies:%c", seed, weathers[simulation->weather],
           simulation->control.copies, is_traced ? '\n' : ' ');
    fflush(stdout);

    run_until(simulation, is_settled, "form");
    simulation->clients.are_paused = false;
    for (uint64_t until_ns = world_now_ns() + STORM_NS; world_now_ns() < until_ns;) {
        faults_strike(simulation);
        tick(simulation);
    }
    wind_down(simulation);
    printf("%.1f s, %" PRIu64 " maps, %zu writes, %zu reads, %zu errors, %zu lives\n",
           (double)world_now_ns() / NS_PER_SECOND, simulation->control.epoch,
           simulation->clients.acknowledged_count, simulation->history.read_count,
           simulation->clients.error_count, simulation->history.life_count);

    for (unsigned host = 0; host < BOX_COUNT; host++)
        box_crash(&simulation->boxes[host], false);
    wire_sever(&simulation->wire, CLIENT_HOST, false);
    wire_unplug(&simulation->wire, CLIENT_HOST);
    control_stop(&simulation->control);
    free(simulation);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--seed") == 0) {
        run_seed(strtoull(argv[2], NULL, 10), true);
        return EXIT_SUCCESS;
    }
    uint64_t count = argc > 1 ? strtoull(argv[1], NULL, 10) : USUAL_SEEDS;
    uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : USUAL_FIRST_SEED;
    if (count == 0 || argc > 3) {
        fprintf(stderr, "usage: cluster_test [COUNT [FIRST]] | --seed SEED\n");
        return EXIT_FAILURE;
    }
    for (uint64_t seed = first; seed < first + count; seed++)
        run_seed(seed, false);
    return EXIT_SUCCESS;
}
