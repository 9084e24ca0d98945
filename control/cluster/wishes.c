// The op "cluster-change": {action, names, all, force, copies, dry_run}. It only records what the
// operator wants. Whoever leads, then or later, carries it out.
#include <inttypes.h>
#include <stdlib.h>

#include "api/json_field.h"
#include "control/cluster/roster.h"
#include "control/cluster/survey.h"
#include "control/daemon/ops.h"

// A node that restarts is in the map twice for a moment.
#define MAX_NODES (CLUSTER_MAX_MEMBERS * 3 / 4)
#define MAP_BYTES_FOR_SLOTS ((size_t)SLOT_COUNT * 24)
#define MAP_BYTES_FOR_NODE 32

struct change {
    json_t *request;
    const struct roster *roster; // as things are, and planned
    struct box_load *loads;
    json_t *shared; // as they will be
    bool is_forced;
    bool awaits_node; // it failed for a node that may be about to join
    struct failure failure;
};

static bool is_ready(const struct roster *roster, const struct roster_box *box)
{
    return box->node != ROSTER_NO_NODE && roster->nodes[box->node].presence == NODE_PRESENT &&
           !roster->dead[box->node];
}

static bool for_each_named(struct change *change,
                           bool (*visit)(struct change *, const struct roster_box *))
{
    json_t *names = json_object_get(change->request, "names");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        const struct roster_box *box = roster_find(change->roster, name);
        change->awaits_node = box == NULL;
        if (box == NULL)
            return fail_with(&change->failure,
                             "no box is named '%.100s'; shrikectl cluster status lists them", name);
        if (box->record != NULL && box->record->role == ROLE_PROXY)
            return fail_with(&change->failure,
                             "%s is a proxy, which joins by starting and leaves by stopping", name);
        if (!visit(change, box))
            return false;
    }
    return true;
}

// Whether the nodes that are to serve can hold every copy, and all of the keys.
static bool check_room(struct change *change)
{
    const struct roster *roster = change->roster;
    unsigned copies = shared_copies(change->shared);
    unsigned count = 0;
    double used = 0;
    double room = 0;
    double held = 0;
    for (size_t i = 0; i < roster->box_count; i++) {
        const struct roster_box *box = &roster->boxes[i];
        if (!is_ready(roster, box))
            continue;
        used += change->loads[i].slots > 0 ? (double)box->record->used : 0;
        held += change->loads[i].slots;
        if (shared_wish(change->shared, box->name) == WISH_SERVE) {
            count++;
            room += (double)box->record->room;
        }
    }
    if (count < copies)
        return fail_with(
            &change->failure,
            "that would leave %u working node%s for %u cop%s of each slot; add a node first%s",
            count, count == 1 ? "" : "s", copies, copies == 1 ? "y" : "ies",
            count > 0 ? ", or keep fewer with shrikectl cluster copies" : "");
    double needed = held > 0 ? used / held * SLOT_COUNT * copies : 0;
    return needed <= room || change->is_forced ||
           fail_with(&change->failure,
                     "the keys would take %.0f MB, and the nodes would have room for %.0f MB; "
                     "add a node first, or let keys be evicted with --force",
                     needed / 0x1p20, room / 0x1p20);
}

static bool add_one(struct change *change, const struct roster_box *box)
{
    if (box->wish != WISH_SERVE && !is_ready(change->roster, box)) {
        change->awaits_node = true;
        return fail_with(&change->failure, "%s or its daemon is not running; start them first",
                         box->name);
    }
    shared_set_wish(change->shared, box->name, WISH_SERVE);
    if (shared_copies(change->roster->shared) != 0 || box->record == NULL)
        return true;
    unsigned copies = shared_copies(change->shared);
    json_object_set_new(change->shared, "copies", json_integer(box->record->copies));
    return copies == 0 || copies == box->record->copies ||
           fail_with(&change->failure,
                     "%s is set to copies = %u, and another node to %u; choose with shrikectl "
                     "cluster copies",
                     box->name, box->record->copies, copies);
}

static bool add(struct change *change)
{
    const struct roster *roster = change->roster;
    bool adds_all = json_is_true(json_object_get(change->request, "all"));
    for (size_t i = 0; adds_all && i < roster->box_count; i++) {
        if (is_ready(roster, &roster->boxes[i]) && !add_one(change, &roster->boxes[i]))
            return false;
    }
    if (!for_each_named(change, add_one))
        return false;
    size_t count = 0;
    size_t size = MAP_BYTES_FOR_SLOTS;
    for (size_t i = 0; i < roster->box_count; i++) {
        if (shared_wish(change->shared, roster->boxes[i].name) == WISH_SERVE) {
            count++;
            size += MAP_BYTES_FOR_NODE + strlen(roster->boxes[i].name);
        }
    }
    change->awaits_node = count == 0;
    if (count == 0)
        return fail_with(&change->failure, "no node is running with its daemon; start some first");
    return (count <= MAX_NODES && size <= RECORD_MAX_MAP) ||
           fail_with(&change->failure,
                     "a cluster has %d nodes at most, or fewer if their names are long", MAX_NODES);
}

static bool drain_one(struct change *change, const struct roster_box *box)
{
    if (box->wish != WISH_NONE)
        shared_set_wish(change->shared, box->name, WISH_DRAIN);
    return true;
}

static bool names_a_holder(const struct change *change)
{
    const struct roster *roster = change->roster;
    for (size_t i = 0; i < roster->box_count; i++) {
        const struct roster_box *box = &roster->boxes[i];
        if (box->wish == WISH_SERVE && shared_wish(change->shared, box->name) != WISH_SERVE &&
            is_ready(roster, box))
            return true;
    }
    return false;
}

static bool drain(struct change *change)
{
    return for_each_named(change, drain_one) && (!names_a_holder(change) || check_room(change));
}

static bool remove_one(struct change *change, const struct roster_box *box)
{
    const struct roster *roster = change->roster;
    const struct box_load *load = &change->loads[box - roster->boxes];
    shared_set_wish(change->shared, box->name, WISH_NONE);
    if (is_ready(roster, box) || !load->is_member)
        return true;
    if (!change->is_forced)
        return fail_with(
            &change->failure,
            "%s cannot be drained, and may have the last copy of its %u slots; "
            "bring it back with its daemon, or make sure that it is off and use --force",
            box->name, load->slots);
    for (unsigned i = 0; i < roster->map->member_count; i++) {
        const struct cluster_member *member = &roster->map->members[i];
        if (strcmp(member->name, box->name) == 0 &&
            !shared_is_removed(change->shared, member->incarnation))
            json_array_append_new(json_object_get(change->shared, "removed"),
                                  json_id(member->incarnation));
    }
    return true;
}

static bool remove_nodes(struct change *change)
{
    return for_each_named(change, remove_one) && (!names_a_holder(change) || check_room(change));
}

static bool rebalance(struct change *change)
{
    json_object_set_new(change->shared, "paused", json_false());
    return true;
}

static bool pause_moves(struct change *change)
{
    json_object_set_new(change->shared, "paused", json_true());
    return true;
}

static bool set_copies(struct change *change)
{
    uint64_t copies = json_count(change->request, "copies");
    if (copies < 1 || copies > CLUSTER_MAX_COPIES)
        return fail_with(&change->failure, "a slot has 1 to %d copies", CLUSTER_MAX_COPIES);
    json_object_set_new(change->shared, "copies", json_integer((json_int_t)copies));
    return change->roster->map->epoch == 0 || copies <= change->roster->input.copies ||
           check_room(change);
}

// A dataplane that was declared dead but is not may join again, once the map has dropped it.
static void prune_removed(const struct cluster_map *map, json_t *removed)
{
    for (size_t i = json_array_size(removed); i-- > 0;) {
        bool is_member = false;
        for (unsigned k = 0; k < map->member_count; k++)
            is_member |= map->members[k].incarnation == json_id_value(json_array_get(removed, i));
        if (!is_member)
            json_array_remove(removed, i);
    }
}

static bool apply(struct change *change)
{
    static const struct {
        const char *name;
        bool (*apply)(struct change *change);
    } actions[] = {{"add", add},
                   {"drain", drain},
                   {"remove", remove_nodes},
                   {"rebalance", rebalance},
                   {"pause", pause_moves},
                   {"copies", set_copies}};
    prune_removed(change->roster->map, json_object_get(change->shared, "removed"));
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(field_text(change->request, "action"), actions[i].name) == 0)
            return actions[i].apply(change);
    }
    return fail_with(&change->failure, "the request names no known action");
}

static json_t *forecast(const struct snapshot *snapshot, const struct cluster_state *state,
                        json_t *shared)
{
    struct roster roster;
    roster_open(&roster, snapshot, state->map, shared);
    struct cluster_map *last = control_allocate(sizeof(*last));
    unsigned copies = planner_forecast(&roster.input, roster.map, last);
    unsigned emptied = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT && state->map != NULL; slot++)
        emptied += last->slots[slot].birth != state->map->slots[slot].birth;
    struct box_load *before = roster_count_loads(&roster, roster.map);
    struct box_load *after = roster_count_loads(&roster, last);
    json_t *nodes = json_array();
    for (size_t i = 0; i < roster.box_count; i++) {
        if (before[i].slots + after[i].slots > 0)
            json_array_append_new(
                nodes, json_pack("{s:s, s:i, s:i, s:i, s:i}", "name", roster.boxes[i].name, "slots",
                                 before[i].slots, "slots_after", after[i].slots, "primaries",
                                 before[i].primaries, "primaries_after", after[i].primaries));
    }
    free(before);
    free(after);
    free(last);
    roster_close(&roster);
    return json_pack("{s:i, s:i, s:o}", "copies_to_make", copies, "slots_emptied", emptied, "nodes",
                     nodes);
}

static void change_cluster(struct exchange *exchange, const struct snapshot *snapshot,
                           const struct cluster_state *state)
{
    struct roster roster;
    roster_open(&roster, snapshot, state->map, state->shared);
    roster_plan(&roster);
    json_t *request = exchange->request.body;
    struct change change = {.request = request,
                            .roster = &roster,
                            .loads = roster_count_loads(&roster, roster.map),
                            .shared = shared_copy(state->shared),
                            .is_forced = json_is_true(json_object_get(request, "force"))};
    bool is_allowed = apply(&change);
    if (!is_allowed && change.awaits_node && json_is_true(json_object_get(request, "patient")))
        exchange_reply(exchange, json_pack("{s:b}", "awaits_node", true));
    else if (!is_allowed)
        exchange_fail(exchange, "%s", change.failure.text);
    else if (json_is_true(json_object_get(request, "dry_run")))
        exchange_reply(exchange, forecast(snapshot, state, change.shared));
    else if (json_equal(change.shared, state->shared))
        exchange_reply(exchange, json_object());
    else
        survey_store(exchange, snapshot, json_incref(change.shared), json_object());
    json_decref(change.shared);
    free(change.loads);
    roster_close(&roster);
}

void op_cluster_change(struct exchange *exchange)
{
    survey_run(exchange, change_cluster);
}
