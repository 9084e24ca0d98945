#include "tests/sim/cluster/faults.h"

#include <sys/param.h>

// By then, the leader has heard whatever it is going to hear of a fault.
#define AFTERMATH_NS (2 * NS_PER_SECOND)

static uint64_t until_ms(uint64_t least_ms, uint64_t most_ms)
{
    return world_now_ns() + world_between_ms(least_ms, most_ms);
}

static double seconds(uint64_t ns)
{
    return (double)ns / NS_PER_SECOND;
}

static void add_or_drain(struct simulation *simulation)
{
    struct control *control = &simulation->control;
    unsigned host = world_below(NODE_COUNT);
    unsigned serving = 0;
    for (unsigned i = 0; i < NODE_COUNT; i++)
        serving += control->daemons[i].serves;
    if (control->daemons[host].serves && serving <= MAX(control->copies, 2U))
        return;
    control->daemons[host].serves ^= true;
    control->has_news = true;
    world_trace("node %u is %s", host, control->daemons[host].serves ? "added" : "drained");
}

// Whether these nodes may fail until then, in this weather.
static bool may_harm(struct simulation *simulation, unsigned nodes, uint64_t until_ns)
{
    if (world_now_ns() > simulation->harm_ends_ns && control_is_whole(&simulation->control) &&
        simulation->control.planned_ns > simulation->harm_ends_ns)
        simulation->harmed = 0;
    nodes &= (1U << NODE_COUNT) - 1;
    if (simulation->weather != WEATHER_RECKLESS &&
        (unsigned)__builtin_popcount(simulation->harmed | nodes) >= simulation->control.copies)
        return false;
    simulation->harmed |= nodes;
    if (nodes != 0)
        simulation->harm_ends_ns = MAX(simulation->harm_ends_ns, until_ns + AFTERMATH_NS);
    return true;
}

static void crash(struct simulation *simulation, unsigned host)
{
    struct box *box = &simulation->boxes[host];
    uint64_t restart_ns = until_ms(0, 4000);
    if (box->engine == NULL || !may_harm(simulation, 1U << host, restart_ns))
        return;
    bool is_silent = world_one_in(3);
    world_trace("box %u crashes%s until %.3f", host, is_silent ? ", with its daemon," : "",
                seconds(restart_ns));
    box_crash(box, !is_silent && world_one_in(2));
    simulation->restart_ns[host] = restart_ns;
    if (is_silent)
        simulation->control.daemons[host].away_until_ns = restart_ns;
}

static void freeze(struct simulation *simulation, unsigned host)
{
    uint64_t until_ns = until_ms(100, 5000);
    if (!may_harm(simulation, 1U << host, until_ns))
        return;
    world_trace("box %u freezes until %.3f", host, seconds(until_ns));
    simulation->boxes[host].frozen_until_ns = until_ns;
    if (world_one_in(2))
        simulation->control.daemons[host].away_until_ns = until_ns;
}

static void cut(struct simulation *simulation, unsigned from, unsigned to, uint64_t until_ns)
{
    uint64_t *cut_until_ns = &simulation->wire.cut_until_ns[from][to];
    *cut_until_ns = MAX(*cut_until_ns, until_ns);
}

// A node, perhaps with a proxy that goes on asking it, loses the others in one or both directions.
static void isolate(struct simulation *simulation, unsigned node)
{
    uint64_t until_ns = until_ms(world_one_in(2) ? 200 : 4000, 6000);
    if (!may_harm(simulation, 1U << node, until_ns))
        return;
    unsigned island =
        1U << node | (world_one_in(3) ? 0 : 1U << (NODE_COUNT + world_below(PROXY_COUNT)));
    unsigned ways = world_one_in(2) ? 3 : 1 + world_below(2);
    bool loses_control = !world_one_in(3);
    if (world_one_in(3))
        simulation->crash_ns[node] = until_ms(20, 200);
    world_trace("boxes %#x are cut off (ways %u%s) until %.3f", island, ways,
                loses_control ? ", and from the leader" : "", seconds(until_ns));
    for (unsigned inside = 0; inside < BOX_COUNT; inside++) {
        if (!(island >> inside & 1))
            continue;
        if (loses_control)
            simulation->control.daemons[inside].away_until_ns = until_ns;
        for (unsigned outside = 0; outside < BOX_COUNT; outside++) {
            if (!(island >> outside & 1) && ways & 1)
                cut(simulation, inside, outside, until_ns);
            if (!(island >> outside & 1) && ways & 2)
                cut(simulation, outside, inside, until_ns);
        }
    }
}

// Either end may get the blame for a link.
static void cut_link(struct simulation *simulation, unsigned from, unsigned to)
{
    uint64_t until_ns = until_ms(100, world_one_in(4) ? 10000 : 2000);
    bool is_between_nodes = from < NODE_COUNT && to < NODE_COUNT;
    if (from == to || !may_harm(simulation, is_between_nodes ? 1U << from | 1U << to : 0, until_ns))
        return;
    world_trace("nothing gets from %u to %u until %.3f", from, to, seconds(until_ns));
    cut(simulation, from, to, until_ns);
}

static void trouble_control(struct simulation *simulation, unsigned host)
{
    struct control *control = &simulation->control;
    uint64_t *const spells[] = {&control->away_until_ns, &control->daemons[host].away_until_ns,
                                &control->daemons[host].slow_until_ns};
    static const char *const names[] = {"the leader is away", "its daemon is away",
                                        "its daemon is slow"};
    size_t kind = world_below(COUNT_OF(spells));
    *spells[kind] = MAX(*spells[kind], until_ms(300, 4000));
    world_trace("box %u: %s until %.3f", host, names[kind], seconds(*spells[kind]));
}

static void evict(struct simulation *simulation)
{
    unsigned host = world_below(NODE_COUNT);
    unsigned list = world_below(LIST_COUNT);
    char name[LIST_NAME_SIZE];
    if (!box_runs(&simulation->boxes[host]))
        return;
    world_trace("node %u evicts list %u", host, list);
    box_evict(&simulation->boxes[host], list_name(list, name));
}

void faults_strike(struct simulation *simulation)
{
    if (simulation->weather == WEATHER_EVICTING && world_one_in(60))
        evict(simulation);
    for (unsigned host = 0; host < NODE_COUNT; host++) {
        if (simulation->crash_ns[host] != 0 && world_now_ns() >= simulation->crash_ns[host]) {
            simulation->crash_ns[host] = 0;
            crash(simulation, host);
        }
    }
    if (world_now_ns() < simulation->next_fault_ns)
        return;
    bool is_calm = simulation->weather == WEATHER_CALM;
    simulation->next_fault_ns = until_ms(0, is_calm ? 4000 : world_one_in(4) ? 100 : 1200);
    unsigned host = world_below(BOX_COUNT);
    switch (is_calm ? 0 : world_below(12)) {
    case 0:
    case 1:
        add_or_drain(simulation);
        break;
    case 2:
    case 3:
        crash(simulation, host);
        break;
    case 4:
        freeze(simulation, host);
        break;
    case 5:
    case 8:
    case 9:
        isolate(simulation, world_below(NODE_COUNT));
        break;
    case 6:
        cut_link(simulation, host, world_below(BOX_COUNT));
        break;
    case 7:
        trouble_control(simulation, host);
        break;
    default:
        world_trace("connections of box %u are reset", host);
        wire_reset_some(&simulation->wire, host, 2);
    }
}

void faults_mend(struct simulation *simulation)
{
    for (unsigned host = 0; host < BOX_COUNT; host++) {
        if (simulation->boxes[host].engine == NULL &&
            world_now_ns() >= simulation->restart_ns[host]) {
            box_start(&simulation->boxes[host]);
            world_trace("box %u starts, with %u cores", host,
                        simulation->boxes[host].settings.cores.count);
        }
    }
}
