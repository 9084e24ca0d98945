#include "tests/sim/cluster/control.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LEASE_NS (2 * NS_PER_SECOND)
#define REST_NS (5 * NS_PER_SECOND)
#define IDLE_PLAN_NS (500 * NS_PER_MS)
// Members of a map include nodes that have since restarted.
#define MOST_PLANNED (4 * NODE_COUNT)

static uint64_t transit_ns(const struct daemon *daemon)
{
    return world_now_ns() < daemon->slow_until_ns ? world_between_ms(100, 1500)
                                                  : world_between_ms(10, 100);
}

static bool says_the_same(const struct node_report *a, const struct node_report *b)
{
    if (a == NULL || a->epoch != b->epoch || a->slot_count != b->slot_count)
        return false;
    for (unsigned i = 0; i < a->slot_count; i++) {
        if (a->slots[i].progress != b->slots[i].progress)
            return false;
    }
    return true;
}

static void pass_report(struct control *control, struct daemon *daemon, struct box *box)
{
    if (world_now_ns() < daemon->report_due_ns)
        return;
    if (daemon->next_report != NULL) {
        control->has_news |= !says_the_same(daemon->report, daemon->next_report);
        free(daemon->report);
        daemon->report = daemon->next_report;
    }
    daemon->next_report = box_runs(box) ? box_report(box) : NULL;
    daemon->report_due_ns = world_now_ns() + transit_ns(daemon);
}

static void pass_map(struct control *control, struct daemon *daemon, struct box *box)
{
    uint64_t epoch = membership_map(box->membership)->epoch;
    if (daemon->next_epoch == 0 && epoch < control->epoch) {
        daemon->next_epoch = control->epoch;
        daemon->map_due_ns = world_now_ns() + transit_ns(daemon) / 2;
    }
    if (daemon->next_epoch == 0 || world_now_ns() < daemon->map_due_ns)
        return;
    const struct cluster_map *map = &control->maps[daemon->next_epoch % KEPT_MAPS];
    if (map->epoch == daemon->next_epoch && map->epoch > epoch) {
        world_trace("box %u takes map %" PRIu64, box->host, map->epoch);
        box_take_map(box, map);
    }
    daemon->next_epoch = 0;
}

static void forget_reports(struct daemon *daemon)
{
    free(daemon->report);
    free(daemon->next_report);
    daemon->report = daemon->next_report = NULL;
}

static void step_daemon(struct control *control, struct daemon *daemon, struct box *box)
{
    if (world_now_ns() < daemon->away_until_ns)
        return;
    daemon->heard_ns = world_now_ns();
    uint64_t incarnation = box->engine != NULL ? box->membership->incarnation : daemon->incarnation;
    if (incarnation != daemon->incarnation || daemon->has_ended != (box->engine == NULL)) {
        forget_reports(daemon);
        daemon->incarnation = incarnation;
        daemon->has_ended = box->engine == NULL;
        control->has_news = true;
    }
    if (box->engine != NULL && !box->is_proxy)
        pass_report(control, daemon, box);
    if (box_runs(box))
        pass_map(control, daemon, box);
}

static struct planner_node describe_node(const struct daemon *daemon, unsigned host,
                                         uint64_t incarnation)
{
    struct planner_node node = {
        .member = {.incarnation = incarnation, .endpoint = wire_endpoint(host)},
        .capacity = 100,
        .serves = daemon->serves,
        .resting = world_now_ns() < daemon->rests_until_ns,
        .presence = daemon->has_ended || incarnation != daemon->incarnation ? NODE_ENDED
                    : world_now_ns() - daemon->heard_ns > LEASE_NS          ? NODE_UNATTENDED
                                                                            : NODE_PRESENT,
    };
    node.report = node.presence == NODE_PRESENT ? daemon->report : NULL;
    snprintf(node.member.name, sizeof(node.member.name), "%u", host);
    snprintf(node.domain, sizeof(node.domain), "%u", host);
    return node;
}

static unsigned host_of(const struct cluster_member *member)
{
    return member->name[0] - '0';
}

static void trace_plan(const struct control *control, const struct planner_input *input,
                       const bool *dead)
{
    char names[MOST_PLANNED + 1] = "";
    for (unsigned i = 0, count = 0; i < input->node_count; i++) {
        if (dead[i])
            names[count++] = input->nodes[i].member.name[0];
    }
    const struct planner_outlook *outlook = &control->outlook;
    world_trace("map %" PRIu64 "%s: dead [%s], unavailable %u, unconfirmed %u, degraded %u, "
                "moving %u, emptied %u",
                control->epoch, control->is_idle ? " stays" : "", names, outlook->unavailable,
                outlook->unconfirmed, outlook->degraded, outlook->moving, outlook->emptied);
}

static void plan(struct control *control)
{
    const struct cluster_map *map = control_map(control);
    struct planner_node nodes[MOST_PLANNED];
    unsigned count = 0;
    for (unsigned host = 0; host < NODE_COUNT; host++)
        nodes[count++] =
            describe_node(&control->daemons[host], host, control->daemons[host].incarnation);
    for (const struct cluster_member *member = map->members;
         member < map->members + map->member_count; member++) {
        const struct daemon *daemon = &control->daemons[host_of(member)];
        CHECK(count < MOST_PLANNED);
        if (member->incarnation != daemon->incarnation)
            nodes[count++] = describe_node(daemon, host_of(member), member->incarnation);
    }
    struct planner_input input = {nodes, count, control->copies, control->moves_per_node,
                                  .lineage = 1};
    bool dead[MOST_PLANNED];
    struct cluster_map *next = &control->maps[(control->epoch + 1) % KEPT_MAPS];
    control->is_idle = !planner_plan(&input, map, next, &control->outlook, dead);
    if (control->is_idle)
        next->epoch = 0;
    else
        CHECK(next->epoch == ++control->epoch);
    for (unsigned host = 0; host < NODE_COUNT; host++) {
        if (dead[host] && nodes[host].presence == NODE_PRESENT)
            control->daemons[host].rests_until_ns = world_now_ns() + REST_NS;
    }
    trace_plan(control, &input, dead);
}

void control_step(struct control *control)
{
    for (unsigned host = 0; host < BOX_COUNT; host++)
        step_daemon(control, &control->daemons[host], &control->boxes[host]);
    uint64_t now_ns = world_now_ns();
    if (now_ns < control->away_until_ns || now_ns < control->next_plan_ns ||
        (!control->has_news && now_ns - control->planned_ns < IDLE_PLAN_NS))
        return;
    control->has_news = false;
    control->planned_ns = now_ns;
    control->next_plan_ns = now_ns + world_between_ms(40, 150);
    plan(control);
}

bool control_is_whole(struct control *control)
{
    const struct cluster_map *map = control_map(control);
    for (uint32_t i = 0; i < map->member_count; i++) {
        const struct box *box = &control->boxes[host_of(&map->members[i])];
        if (!box_runs(box) || box->membership->incarnation != map->members[i].incarnation)
            return false;
    }
    return control->epoch > 0 && control->outlook.unavailable == 0 &&
           control->outlook.degraded == 0;
}

bool control_is_settled(struct control *control)
{
    const struct cluster_map *map = control_map(control);
    for (unsigned host = 0; host < BOX_COUNT; host++) {
        const struct box *box = &control->boxes[host];
        if (!box_runs(box) || membership_map(box->membership)->epoch != control->epoch)
            return false;
        bool is_member = cluster_map_find(map, box->membership->incarnation) != MEMBER_NONE;
        if (is_member != control->daemons[host].serves)
            return false;
    }
    return control->is_idle && !control->has_news && control_is_whole(control) &&
           control->outlook.unconfirmed == 0 && control->outlook.moving == 0;
}

void control_stop(struct control *control)
{
    for (unsigned host = 0; host < BOX_COUNT; host++)
        forget_reports(&control->daemons[host]);
}
