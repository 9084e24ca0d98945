// The ops "cluster-status" and "cluster-glance".
#include <stdarg.h>
#include <stdlib.h>

#include "control/cluster/roster.h"
#include "control/cluster/survey.h"
#include "control/daemon/ops.h"

#define MAX_PROBLEMS 20

PRINTF_LIKE(2) static void add_problem(json_t *problems, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (json_array_size(problems) < MAX_PROBLEMS)
        json_array_append_new(problems, json_vsprintf(format, arguments));
    va_end(arguments);
}

static const char *state_of(const struct roster *roster, const struct roster_box *box,
                            const struct box_load *load)
{
    if (box->record != NULL && box->record->role == ROLE_PROXY)
        return box->record->answers ? "serving" : "dead";
    if (box->node == ROSTER_NO_NODE || roster->dead[box->node])
        return "dead";
    if (roster->nodes[box->node].presence != NODE_PRESENT)
        return load->is_member ? "unattended" : "dead";
    if (box->wish == WISH_SERVE)
        return load->slots > 0 ? "serving" : "joining";
    return load->is_member ? "draining" : box->wish == WISH_DRAIN ? "drained" : "spare";
}

static json_t *describe_box(const struct roster *roster, const struct roster_box *box,
                            const struct box_load *load)
{
    const struct box_record *record = box->record;
    json_t *json =
        json_pack("{s:s, s:s, s:s, s:i, s:i}", "name", box->name, "role",
                  record != NULL && record->role == ROLE_PROXY ? "proxy" : "node", "state",
                  state_of(roster, box, load), "slots", load->slots, "primaries", load->primaries);
    if (record == NULL)
        return json;
    char address[ENDPOINT_MAX_TEXT];
    endpoint_format(&record->member.endpoint, address);
    json_object_update_new(json,
                           json_pack("{s:s, s:s, s:I, s:I, s:s, s:I}", "address", address, "domain",
                                     record->domain, "capacity", (json_int_t)record->capacity,
                                     "used", (json_int_t)record->used, "version", record->version,
                                     "epoch", (json_int_t)record->epoch));
    return json;
}

static void add_slot_problems(json_t *problems, const struct roster *roster)
{
    const struct planner_outlook *outlook = &roster->outlook;
    if (roster->map->epoch == 0) {
        add_problem(problems, "the cluster has no nodes yet; form it with shrikectl cluster add");
        return;
    }
    if (outlook->unavailable > 0)
        add_problem(
            problems, "%u slots are not served, as a node that they need is dead%s",
            outlook->unavailable,
            roster->has_next
                ? ""
                : "; bring it back, or give up its data with shrikectl cluster remove --force");
    if (outlook->degraded > 0)
        add_problem(problems, "%u slots have fewer than %u copies%s", outlook->degraded,
                    roster->input.copies,
                    roster->has_next || outlook->moving > 0 ? "" : ", and no node can take one");
    if (outlook->exposed > 0)
        add_problem(problems, "%u slots have two copies in one failure domain", outlook->exposed);
}

static bool is_settled(const struct roster *roster)
{
    for (size_t i = 0; i < roster->box_count; i++) {
        const struct box_record *record = roster->boxes[i].record;
        if (roster->boxes[i].is_live && record->answers &&
            (record->epoch != roster->map->epoch ||
             record->serial != shared_serial(roster->shared)))
            return false;
    }
    return !roster->has_next && roster->outlook.moving == 0 && roster->outlook.unconfirmed == 0;
}

static json_t *describe_boxes(const struct roster *roster, json_t *problems)
{
    struct box_load *loads = roster_count_loads(roster, roster->map);
    json_t *boxes = json_array();
    for (size_t i = 0; i < roster->box_count; i++) {
        const struct roster_box *box = &roster->boxes[i];
        json_array_append_new(boxes, describe_box(roster, box, &loads[i]));
        if (strcmp(state_of(roster, box, &loads[i]), "unattended") == 0)
            add_problem(
                problems,
                "no map reaches %s, as its daemon is down or cut off; moves that need it wait",
                box->name);
        else if (box->is_unheard && box->wish == WISH_SERVE && loads[i].slots == 0)
            add_problem(problems,
                        "%s has no slots, as its peers did not hear it; it is tried again by "
                        "itself, so check its link and its cluster secret",
                        box->name);
    }
    free(loads);
    return boxes;
}

static void reply_with_status(struct exchange *exchange, const struct snapshot *snapshot,
                              const struct cluster_state *state)
{
    const struct cluster *cluster = exchange->control->cluster;
    struct roster roster;
    roster_open(&roster, snapshot, state->map, state->shared);
    roster_plan(&roster);
    const struct planner_outlook *outlook = &roster.outlook;
    json_t *problems = json_array();
    if (cluster->trouble.text[0] != '\0')
        add_problem(problems, "this box is left out: %s", cluster->trouble.text);
    if (state->leader == NULL)
        add_problem(problems, "no daemon leads");
    if (snapshot_find(snapshot, KEY_RESTORED) != NULL)
        add_problem(problems,
                    "etcd had lost the map; it stays as it is until every node has spoken");
    add_slot_problems(problems, &roster);
    json_t *boxes = describe_boxes(&roster, problems);
    const char *health = state->map == NULL              ? "unformed"
                         : outlook->unavailable > 0      ? "unavailable"
                         : json_array_size(problems) > 0 ? "degraded"
                                                         : "ok";
    json_t *slots = json_pack("{s:i, s:i, s:i, s:i, s:i}", "unavailable", outlook->unavailable,
                              "unconfirmed", outlook->unconfirmed, "degraded", outlook->degraded,
                              "exposed", outlook->exposed, "moving", outlook->moving);
    exchange_reply(exchange,
                   json_pack("{s:s, s:s, s:s?, s:I, s:i, s:b, s:b, s:i, s:o, s:o, s:o}", "cluster",
                             exchange->control->settings->cluster, "health", health, "leader",
                             state->leader, "epoch", (json_int_t)roster.map->epoch, "copies",
                             shared_copies(state->shared), "paused", roster.input.paused, "settled",
                             is_settled(&roster), "copies_left", outlook->copies_left, "slots",
                             slots, "problems", problems, "boxes", boxes));
    roster_close(&roster);
}

// Answers from memory, since every box may be asked every few seconds. Only the leader has the
// whole status there. Others give a health only if they know that it is not ok.
void op_cluster_glance(struct exchange *exchange)
{
    const struct cluster *cluster = exchange->control->cluster;
    if (cluster == NULL) {
        exchange_reply(exchange, json_object());
        return;
    }
    struct cluster_state state = {0};
    struct failure failure;
    bool is_known = cluster->mirror.is_current &&
                    cluster_state_read(&state, &cluster->mirror.snapshot, &failure);
    if (is_known && leader_leads(cluster)) {
        reply_with_status(exchange, &cluster->mirror.snapshot, &state);
        return;
    }
    bool is_degraded = state.leader == NULL || cluster->trouble.text[0] != '\0';
    exchange_reply(exchange,
                   json_pack("{s:s*, s:s?, s:I}", "health", is_degraded ? "degraded" : NULL,
                             "leader", state.leader, "epoch", (json_int_t)cluster->own.epoch));
}

void op_cluster_status(struct exchange *exchange)
{
    survey_run(exchange, reply_with_status);
}
