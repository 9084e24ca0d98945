#include "control/cluster/roster.h"

#include <stdlib.h>
#include <sys/param.h>

#include "control/daemon/control.h"

// A node copies many slots in one pass over its keys, so few large batches cost least.
#define MOVES_PER_NODE 1024

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct roster_box *)a)->name, ((const struct roster_box *)b)->name);
}

// Of those with one name, the one that knows most comes first.
static int compare_mentions(const void *first, const void *second)
{
    const struct roster_box *a = first;
    const struct roster_box *b = second;
    return compare_names(a, b)
               ?: (b->is_live + (b->record != NULL)) - (a->is_live + (a->record != NULL));
}

struct roster_box *roster_find(const struct roster *roster, const char *name)
{
    struct roster_box sought = {.name = name};
    return bsearch(&sought, roster->boxes, roster->box_count, sizeof(sought), compare_names);
}

static void list_boxes(struct roster *roster, const struct snapshot *snapshot)
{
    json_t *wishes = json_object_get(roster->shared, "nodes");
    size_t most = snapshot->count + roster->map->member_count + json_object_size(wishes);
    struct roster_box *boxes = roster->boxes = control_allocate((most + 1) * sizeof(*boxes));
    size_t count = 0;
    for (struct snapshot_entry *entry = NULL;
         (entry = snapshot_next(snapshot, KEY_BOXES, entry)) != NULL;) {
        const struct box_record *record = entry_box(entry);
        if (record != NULL)
            boxes[count++] = (struct roster_box){
                .name = record->member.name, .record = record, .is_live = entry->lease != 0};
    }
    for (unsigned i = 0; i < roster->map->member_count; i++)
        boxes[count++].name = roster->map->members[i].name;
    for (void *at = json_object_iter(wishes); at != NULL; at = json_object_iter_next(wishes, at)) {
        if (cluster_name_is_valid(json_object_iter_key(at)))
            boxes[count++].name = json_object_iter_key(at);
    }
    qsort(boxes, count, sizeof(*boxes), compare_mentions);
    for (size_t i = 0; i < count; i++) {
        if (roster->box_count > 0 && compare_names(&boxes[roster->box_count - 1], &boxes[i]) == 0)
            continue;
        struct roster_box *box = &boxes[roster->box_count++];
        *box = boxes[i];
        box->wish = shared_wish(roster->shared, box->name);
        box->node = ROSTER_NO_NODE;
    }
    for (struct snapshot_entry *entry = NULL;
         (entry = snapshot_next(snapshot, KEY_UNHEARD, entry)) != NULL;) {
        struct roster_box *box = roster_find(roster, entry->key + strlen(KEY_UNHEARD));
        if (box != NULL)
            box->is_unheard = true;
    }
}

static uint32_t add_node(struct roster *roster, struct roster_box *box,
                         const struct cluster_member *member, uint64_t usual_capacity)
{
    const struct box_record *record = box->record;
    struct planner_node *node = &roster->nodes[roster->input.node_count];
    *node = (struct planner_node){.member = *member,
                                  .capacity = record != NULL ? record->capacity : usual_capacity,
                                  .serves = box->wish == WISH_SERVE,
                                  .presence = NODE_UNATTENDED};
    snprintf(node->domain, sizeof(node->domain), "%s", record != NULL ? record->domain : box->name);
    bool is_latest = record == NULL || record->member.incarnation == member->incarnation;
    bool is_member = roster->input.node_count < roster->map->member_count;
    if ((is_member && shared_is_removed(roster->shared, member->incarnation)) ||
        (record != NULL && box_record_has_ended(record, member->incarnation))) {
        node->presence = NODE_ENDED;
    } else if (record != NULL && is_latest && box->is_live && record->answers) {
        node->presence = NODE_PRESENT;
        node->report = record->report;
    }
    if (is_latest)
        box->node = roster->input.node_count;
    return roster->input.node_count++;
}

static bool is_node(const struct roster_box *box)
{
    return box->record != NULL && box->record->role == ROLE_NODE;
}

static void list_nodes(struct roster *roster)
{
    const struct cluster_map *map = roster->map;
    uint64_t total = 0;
    size_t count = 0;
    for (size_t i = 0; i < roster->box_count; i++) {
        total += is_node(&roster->boxes[i]) ? roster->boxes[i].record->capacity : 0;
        count += is_node(&roster->boxes[i]);
    }
    roster->nodes = control_allocate((count + map->member_count + 1) * sizeof(*roster->nodes));
    roster->node_of_member = control_allocate((map->member_count + 1) * sizeof(uint32_t));
    for (unsigned i = 0; i < map->member_count; i++)
        roster->node_of_member[i] = add_node(roster, roster_find(roster, map->members[i].name),
                                             &map->members[i], total / MAX(count, 1));
    for (size_t i = 0; i < roster->box_count && roster->input.node_count < CLUSTER_MAX_MEMBERS;
         i++) {
        struct roster_box *box = &roster->boxes[i];
        if (is_node(box) && box->node == ROSTER_NO_NODE)
            add_node(roster, box, &box->record->member, 0);
    }
}

void roster_open(struct roster *roster, const struct snapshot *snapshot,
                 const struct cluster_map *map, json_t *shared)
{
    *roster = (struct roster){.map = map, .shared = shared};
    if (map == NULL)
        roster->map = roster->no_map = control_allocate(sizeof(*map));
    list_boxes(roster, snapshot);
    list_nodes(roster);
    roster->input.nodes = roster->nodes;
    roster->input.copies = MAX(shared_copies(shared), 1);
    roster->input.moves_per_node = MOVES_PER_NODE;
    roster->input.paused = json_is_true(json_object_get(shared, "paused"));
}

void roster_plan(struct roster *roster)
{
    roster->next = control_allocate(sizeof(*roster->next));
    roster->dead = control_allocate(roster->input.node_count + 1);
    roster->has_next =
        planner_plan(&roster->input, roster->map, roster->next, &roster->outlook, roster->dead);
}

void roster_close(struct roster *roster)
{
    free(roster->boxes);
    free(roster->nodes);
    free(roster->node_of_member);
    free(roster->no_map);
    free(roster->next);
    free(roster->dead);
}

struct box_load *roster_count_loads(const struct roster *roster, const struct cluster_map *map)
{
    struct box_load *loads = control_allocate((roster->box_count + 1) * sizeof(*loads));
    uint32_t box_of[CLUSTER_MAX_MEMBERS] = {0};
    for (unsigned i = 0; i < map->member_count; i++) {
        box_of[i] = (uint32_t)(roster_find(roster, map->members[i].name) - roster->boxes);
        loads[box_of[i]].is_member = true;
    }
    for (unsigned slot = 0; slot < SLOT_COUNT && map->epoch != 0; slot++) {
        uint16_t holders[PLAN_MAX_MEMBERS];
        for (unsigned i = slot_plan_holders(&map->slots[slot], holders); i-- > 0;) {
            loads[box_of[holders[i]]].slots++;
            loads[box_of[holders[i]]].primaries += i == 0;
        }
    }
    return loads;
}
