#include "control/cluster/draft.h"

#include <stdlib.h>
#include <sys/param.h>

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    CHECK(memory != NULL);
    return memory;
}

static int compare_ids(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_names(const void *a, const void *b)
{
    const struct cluster_member *first = &((const struct seat *)a)->node->member;
    const struct cluster_member *second = &((const struct seat *)b)->node->member;
    int order = strcmp(first->name, second->name);
    return order != 0 ? order : compare_ids(first->incarnation, second->incarnation);
}

static int compare_incarnations(const void *a, const void *b, void *context)
{
    const struct seat *seats = context;
    return compare_ids(seats[*(const uint16_t *)a].node->member.incarnation,
                       seats[*(const uint16_t *)b].node->member.incarnation);
}

static int compare_domains(const void *a, const void *b, void *context)
{
    const struct seat *seats = context;
    return strcmp(seats[*(const uint16_t *)a].node->domain,
                  seats[*(const uint16_t *)b].node->domain);
}

static void sort_seats(struct draft *draft, int (*compare)(const void *, const void *, void *))
{
    for (unsigned i = 0; i < draft->seat_count; i++)
        draft->by_incarnation[i] = (uint16_t)i;
    qsort_r(draft->by_incarnation, draft->seat_count, sizeof(uint16_t), compare, draft->seats);
}

struct seat *draft_find(const struct draft *draft, uint64_t incarnation)
{
    for (unsigned low = 0, high = draft->seat_count; low < high;) {
        unsigned middle = (low + high) / 2;
        struct seat *seat = &draft->seats[draft->by_incarnation[middle]];
        if (seat->node->member.incarnation == incarnation)
            return seat;
        if (seat->node->member.incarnation < incarnation)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static void seat_strangers(struct draft *draft)
{
    const struct planner_input *input = draft->input;
    double capacity = 0;
    for (unsigned i = 0; i < input->node_count; i++)
        capacity += (double)input->nodes[i].capacity / input->node_count;
    unsigned count = 0;
    for (unsigned i = 0; i < draft->map->member_count; i++) {
        const struct cluster_member *member = &draft->map->members[i];
        if (draft_find(draft, member->incarnation) != NULL)
            continue;
        struct planner_node *stranger = &draft->strangers[count];
        *stranger = (struct planner_node){.member = *member,
                                          .capacity = (uint64_t)capacity,
                                          .serves = true,
                                          .presence = NODE_UNATTENDED};
        memcpy(stranger->domain, member->name, sizeof(stranger->domain));
        draft->seats[draft->seat_count + count++].node = stranger;
    }
    draft->seat_count += count;
}

static void seat_everyone(struct draft *draft)
{
    for (unsigned i = 0; i < draft->input->node_count; i++)
        draft->seats[draft->seat_count++].node = &draft->input->nodes[i];
    sort_seats(draft, compare_incarnations);
    seat_strangers(draft);
    qsort(draft->seats, draft->seat_count, sizeof(struct seat), compare_names);

    sort_seats(draft, compare_domains);
    const uint16_t *order = draft->by_incarnation;
    for (unsigned i = 1; i < draft->seat_count; i++) {
        bool differs = compare_domains(&order[i - 1], &order[i], draft->seats) != 0;
        draft->seats[order[i]].domain = draft->seats[order[i - 1]].domain + differs;
    }
    sort_seats(draft, compare_incarnations);
    for (size_t i = 0; i < draft->seat_count; i++)
        draft->seats[i].peers = &draft->peer_space[i * CLUSTER_MAX_PEERS];
}

static unsigned peer_position(const struct seat *seat, unsigned other)
{
    unsigned at = 0;
    while (at < seat->peer_count && seat->peers[at].seat != other)
        at++;
    return at;
}

struct peer_tally seat_tally_with(const struct seat *seat, unsigned other)
{
    unsigned at = peer_position(seat, other);
    return at < seat->peer_count ? seat->peers[at] : (struct peer_tally){0};
}

static void tally_peer(struct seat *seat, uint16_t other, int change, bool is_lasting)
{
    unsigned at = peer_position(seat, other);
    if (at == seat->peer_count) {
        if (change < 0 || at == CLUSTER_MAX_PEERS)
            return;
        seat->peers[seat->peer_count++] = (struct peer_tally){.seat = other};
    }
    struct peer_tally *peer = &seat->peers[at];
    if (is_lasting) {
        seat->lasting_peer_count -= peer->lasting_slots > 0;
        peer->lasting_slots += change;
        seat->lasting_peer_count += peer->lasting_slots > 0;
    }
    if ((peer->slots += change) == 0)
        *peer = seat->peers[--seat->peer_count];
}

unsigned plan_stayers(const struct slot_plan *plan, uint16_t stayers[PLAN_MAX_MEMBERS])
{
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned count = 0;
    for (unsigned i = 0, held = slot_plan_holders(plan, holders); i < held; i++) {
        if (holders[i] != plan->leaving)
            stayers[count++] = holders[i];
    }
    if (plan->learner != MEMBER_NONE)
        stayers[count++] = plan->learner;
    return count;
}

static void tally(struct draft *draft, const struct slot_plan *plan, int change)
{
    uint16_t members[PLAN_MAX_MEMBERS];
    unsigned count = slot_plan_members(plan, members);
    if (count == 0)
        return;
    // Any two may become a primary and its follower.
    for (unsigned i = 0; i < count; i++) {
        for (unsigned k = 0; k < count; k++) {
            if (k != i)
                tally_peer(&draft->seats[members[i]], members[k], change,
                           members[i] != plan->leaving && members[k] != plan->leaving);
        }
    }
    count = plan_stayers(plan, members);
    for (unsigned i = 0; i < count; i++)
        draft->seats[members[i]].load += change;
    struct seat *primary = &draft->seats[plan->primary];
    if (plan->leaving != plan->primary)
        primary->leads += change;
    if (plan->learner != MEMBER_NONE) {
        primary->sending += change;
        draft->seats[plan->learner].receiving += change;
    } else if (plan->yielding != MEMBER_NONE) {
        draft->seats[plan->yielding].sending += change;
        primary->receiving += change;
    }
}

static bool plans_agree(const struct slot_plan *a, const struct slot_plan *b)
{
    return a->birth == b->birth && a->primary == b->primary && a->witness == b->witness &&
           a->learner == b->learner && a->yielding == b->yielding &&
           memcmp(a->replicas, b->replicas, sizeof(a->replicas)) == 0;
}

void draft_set(struct draft *draft, unsigned slot, struct slot_plan plan)
{
    struct slot_plan *old = &draft->slots[slot];
    plan.epoch = plans_agree(old, &plan) ? old->epoch : draft->epoch;
    tally(draft, old, -1);
    *old = plan;
    tally(draft, old, 1);
}

static void plan_renumber(struct slot_plan *plan, const uint16_t *numbers)
{
    uint16_t *fields[] = {&plan->primary,     &plan->replicas[0], &plan->replicas[1],
                          &plan->replicas[2], &plan->witness,     &plan->learner,
                          &plan->yielding,    &plan->leaving};
    for (unsigned i = 0; i < COUNT_OF(fields); i++) {
        if (*fields[i] != MEMBER_NONE)
            *fields[i] = numbers[*fields[i]];
    }
}

static void take_slots(struct draft *draft)
{
    const struct cluster_map *map = draft->map;
    uint16_t seat_of[CLUSTER_MAX_MEMBERS];
    for (unsigned i = 0; i < map->member_count; i++)
        seat_of[i] = (uint16_t)(draft_find(draft, map->members[i].incarnation) - draft->seats);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        struct slot_plan *plan = &draft->slots[slot];
        *plan = map->epoch != 0 ? map->slots[slot] : SLOT_PLAN_EMPTY;
        plan_renumber(plan, seat_of);
        tally(draft, plan, 1);
        uint16_t members[PLAN_MAX_MEMBERS];
        unsigned holders = slot_plan_holders(plan, members);
        for (unsigned i = 0, count = slot_plan_members(plan, members); i < count; i++) {
            struct seat *seat = &draft->seats[members[i]];
            seat->since = seat->since == 0 ? plan->epoch : MIN(seat->since, plan->epoch);
            seat->has_data |= i < holders;
        }
    }
}

void draft_open(struct draft *draft, const struct planner_input *input,
                const struct cluster_map *map, struct cluster_map *next)
{
    size_t most = input->node_count + map->member_count;
    CHECK(most < MEMBER_NONE);
    *draft = (struct draft){
        .input = input,
        .map = map,
        .epoch = map->epoch + 1,
        .slots = next->slots,
        .seats = allocate(most, sizeof(struct seat)),
        .by_incarnation = allocate(most, sizeof(uint16_t)),
        .strangers = allocate(map->member_count, sizeof(struct planner_node)),
        .peer_space = allocate(most * CLUSTER_MAX_PEERS, sizeof(struct peer_tally)),
        .open = allocate(most, sizeof(uint16_t)),
        .hungry = allocate(most, sizeof(uint16_t)),
    };
    seat_everyone(draft);
    take_slots(draft);
}

// Lists the seats that have a part in some slot, and numbers the plans by that list.
static void list_members(struct draft *draft, struct cluster_map *next)
{
    uint16_t *numbers = allocate(draft->seat_count, sizeof(uint16_t));
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        uint16_t members[PLAN_MAX_MEMBERS];
        for (unsigned i = slot_plan_members(&next->slots[slot], members); i-- > 0;)
            numbers[members[i]] = 1;
    }
    next->member_count = 0;
    for (unsigned i = 0; i < draft->seat_count; i++) {
        if (numbers[i] == 0)
            continue;
        CHECK(next->member_count < CLUSTER_MAX_MEMBERS);
        numbers[i] = (uint16_t)next->member_count;
        next->members[next->member_count++] = draft->seats[i].node->member;
    }
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++)
        plan_renumber(&next->slots[slot], numbers);
    free(numbers);
}

bool draft_close(struct draft *draft, struct cluster_map *next)
{
    const struct cluster_map *map = draft->map;
    bool changed = false;
    for (unsigned slot = 0; slot < SLOT_COUNT && !changed; slot++) {
        const struct slot_plan *plan = &next->slots[slot];
        const struct slot_plan *old = &map->slots[slot];
        changed =
            plan->epoch == draft->epoch ||
            (map->epoch != 0 && (plan->witness_known != old->witness_known ||
                                 (plan->leaving == MEMBER_NONE) != (old->leaving == MEMBER_NONE)));
    }
    next->epoch = draft->epoch;
    next->lineage = map->epoch != 0 ? map->lineage : draft->input->lineage;
    list_members(draft, next);
    free(draft->seats);
    free(draft->by_incarnation);
    free(draft->strangers);
    free(draft->peer_space);
    free(draft->open);
    free(draft->hungry);
    return changed;
}

// The primary's, if it tells of the slot's present plan.
static const struct node_report *current_report(const struct draft *draft, unsigned slot)
{
    const struct slot_plan *plan = &draft->slots[slot];
    const struct seat *primary = &draft->seats[plan->primary];
    const struct node_report *report = primary->node->report;
    if (!seat_listens(primary) || report == NULL || report->epoch < plan->epoch ||
        report->epoch > draft->map->epoch)
        return NULL;
    return report;
}

enum slot_progress draft_progress(const struct draft *draft, unsigned slot)
{
    const struct node_report *report = current_report(draft, slot);
    return report != NULL ? node_report_progress(report, slot) : SLOT_NOT_PRIMARY;
}

bool draft_is_declined(const struct draft *draft, unsigned slot)
{
    const struct node_report *report = current_report(draft, slot);
    return report != NULL && node_report_declines(report, slot);
}

unsigned draft_count_domains(const struct draft *draft, const uint16_t *seats, unsigned count)
{
    unsigned domains = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned first = 0;
        while (draft->seats[seats[first]].domain != draft->seats[seats[i]].domain)
            first++;
        domains += first == i;
    }
    return domains;
}

void plan_add_replica(struct slot_plan *plan, uint16_t seat)
{
    uint16_t holders[PLAN_MAX_MEMBERS];
    unsigned at = slot_plan_holders(plan, holders) - 1;
    CHECK(at < CLUSTER_MAX_COPIES);
    plan->replicas[at] = seat;
    plan->witness = MEMBER_NONE;
    plan->witness_known = false;
}

void plan_drop_replica(struct slot_plan *plan, uint16_t seat)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++) {
        uint16_t replica = plan->replicas[i];
        plan->replicas[i] = MEMBER_NONE;
        if (replica != seat)
            plan->replicas[kept++] = replica;
    }
    if (plan->yielding == seat)
        plan->yielding = MEMBER_NONE;
    if (plan->leaving == seat)
        plan->leaving = MEMBER_NONE;
}

void plan_promote(struct slot_plan *plan, uint16_t replica)
{
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++) {
        if (plan->replicas[i] == replica)
            plan->replicas[i] = plan->primary;
    }
    plan->primary = replica;
}
