// The leader is the daemon whose lease is on state/leader. Each of its writes is a transaction
// that tests this, so one that has been deposed without knowing it changes nothing.
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "control/cluster/parts.h"
#include "control/cluster/roster.h"
#include "control/daemon/timer.h"

#define PLAN_GAP_NS (40 * NS_PER_MS)
#define IDLE_PLAN_NS NS_PER_SECOND
// Outlasts the leases that came back with a backup.
#define RESTORE_HOLD_NS (3 * NS_PER_SECOND)
// Takes the epoch past every map that etcd has lost.
#define RESTORE_LEAP (UINT64_C(1) << 20)
#define FIRST_REST_NS (5 * NS_PER_SECOND)
#define LONGEST_REST_NS (60 * NS_PER_SECOND)
#define MAX_RESTING 256

// A node that is cut off from its peers, but not from etcd, must not be tried again and again.
struct rest {
    uint64_t incarnation;
    uint64_t length_ns;
    uint64_t until_ns;
};

struct leader {
    struct timer *timer;
    bool leads;
    bool is_busy;
    int64_t planned_revision;
    uint64_t planned_ns;
    uint64_t next_plan_ns;
    int64_t replaced_revision; // of the map that the last write replaced; -1 for none
    int64_t restored_revision;
    uint64_t restored_ns;
    struct failure logged;
    struct rest rests[MAX_RESTING];
};

static void complain(struct leader *leader, const char *cause)
{
    if (strcmp(cause, leader->logged.text) != 0 && cause[0] != '\0')
        control_log("cannot write to etcd: %s", cause);
    fail_with(&leader->logged, "%s", cause);
}

static void on_written(void *context, json_t *reply, const char *error)
{
    struct cluster *cluster = context;
    struct leader *leader = cluster->leader;
    leader->is_busy = false;
    if (!cluster->is_stopping)
        complain(leader, error ?: "");
    if (!etcd_succeeded(reply)) {
        leader->replaced_revision = -1;
        leader->planned_revision = 0;
    }
    if (error != NULL)
        cluster_stir_later(cluster);
    else
        cluster_stir(cluster);
}

static void commit(struct cluster *cluster, json_t *transaction)
{
    cluster->leader->is_busy = true;
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_written, cluster);
}

static json_t *fenced_transaction(struct cluster *cluster)
{
    json_t *transaction = etcd_transaction();
    etcd_if_lease(transaction, cluster_key(cluster, KEY_LEADER, "").text, cluster->lease.id);
    return transaction;
}

static void write_map(struct cluster *cluster, const struct cluster_map *map)
{
    struct bytes encoded = cluster_map_encode(map);
    int64_t revision = snapshot_revision_of(&cluster->mirror.snapshot, KEY_MAP);
    json_t *transaction = fenced_transaction(cluster);
    etcd_if_revision(transaction, cluster_key(cluster, KEY_MAP, "").text, revision);
    etcd_then_put(transaction, cluster_key(cluster, KEY_MAP, "").text, encoded, 0);
    etcd_then_delete(transaction, etcd_range(cluster_key(cluster, KEY_RESTORED, "").text, NULL));
    free((char *)encoded.data);
    cluster->leader->replaced_revision = revision;
    commit(cluster, transaction);
}

static struct rest *rest_of(struct leader *leader, uint64_t incarnation)
{
    return &leader->rests[incarnation % MAX_RESTING];
}

static void note_deaths(struct leader *leader, const struct roster *roster, uint64_t now_ns)
{
    for (unsigned i = 0; i < roster->map->member_count; i++) {
        const struct planner_node *node = &roster->nodes[roster->node_of_member[i]];
        if (!roster->dead[roster->node_of_member[i]])
            continue;
        if (roster->has_next)
            control_log("%s %s", node->member.name,
                        node->presence == NODE_ENDED ? "has ended" : "is not heard by its peers");
        struct rest *rest = rest_of(leader, node->member.incarnation);
        if (node->presence != NODE_PRESENT)
            continue;
        if (rest->incarnation != node->member.incarnation ||
            now_ns > rest->until_ns + LONGEST_REST_NS)
            *rest = (struct rest){node->member.incarnation, FIRST_REST_NS, 0};
        else if (now_ns > rest->until_ns)
            rest->length_ns = MIN(2 * rest->length_ns, LONGEST_REST_NS);
        rest->until_ns = now_ns + rest->length_ns;
    }
    if (roster->outlook.emptied > 0)
        control_log("%u slots have lost their last copy, and start empty", roster->outlook.emptied);
}

// A map that a box put back may not be the latest: a box that has yet to speak may have a later
// one.
static void resume_after_restore(struct cluster *cluster, struct roster *roster, uint64_t now_ns)
{
    struct leader *leader = cluster->leader;
    int64_t revision = snapshot_revision_of(&cluster->mirror.snapshot, KEY_RESTORED);
    if (revision != leader->restored_revision) {
        leader->restored_revision = revision;
        leader->restored_ns = now_ns;
    }
    if (now_ns - leader->restored_ns < RESTORE_HOLD_NS)
        return;
    for (unsigned i = 0; i < roster->map->member_count && roster->outlook.unavailable == 0; i++) {
        if (roster->nodes[roster->node_of_member[i]].presence == NODE_UNATTENDED)
            return;
    }
    *roster->next = *roster->map;
    roster->next->epoch += RESTORE_LEAP;
    write_map(cluster, roster->next);
}

// A node that its peers did not hear is marked until it has slots again. Between its tries, nothing
// else in etcd shows that it is in trouble. False if all marks are right.
static bool mark_one(struct cluster *cluster, const struct roster *roster)
{
    struct box_load *loads = roster_count_loads(roster, roster->map);
    const struct roster_box *wrong = NULL;
    for (size_t i = 0; i < roster->box_count && wrong == NULL; i++) {
        const struct roster_box *box = &roster->boxes[i];
        bool is_unheard = box->is_live && box->wish == WISH_SERVE && loads[i].slots == 0 &&
                          box->node != ROSTER_NO_NODE &&
                          (box->is_unheard || roster->nodes[box->node].resting);
        if (is_unheard != box->is_unheard)
            wrong = box;
    }
    free(loads);
    if (wrong == NULL)
        return false;
    struct full_key key = cluster_key(cluster, KEY_UNHEARD, wrong->name);
    json_t *transaction = fenced_transaction(cluster);
    if (wrong->is_unheard)
        etcd_then_delete(transaction, etcd_range(key.text, NULL));
    else
        etcd_then_put(transaction, key.text, BYTES(""), cluster->lease.id);
    commit(cluster, transaction);
    return true;
}

// Deletes the record of one node that is not wanted, not running, and not in the map.
static void forget_one(struct cluster *cluster, const struct roster *roster)
{
    for (size_t i = 0; i < roster->box_count; i++) {
        const struct roster_box *box = &roster->boxes[i];
        if (box->is_live || box->wish != WISH_NONE || box->record == NULL)
            continue;
        bool is_member = false;
        for (unsigned k = 0; k < roster->map->member_count; k++)
            is_member |= strcmp(roster->map->members[k].name, box->name) == 0;
        if (is_member)
            continue;
        json_t *transaction = fenced_transaction(cluster);
        etcd_if_revision(transaction, cluster_key(cluster, KEY_LIVE, box->name).text, 0);
        etcd_then_delete(transaction,
                         etcd_range(cluster_key(cluster, KEY_KNOWN, box->name).text, NULL));
        commit(cluster, transaction);
        return;
    }
}

static void plan(struct cluster *cluster, const struct cluster_state *state, uint64_t now_ns)
{
    struct leader *leader = cluster->leader;
    struct roster roster;
    roster_open(&roster, &cluster->mirror.snapshot, state->map, state->shared);
    for (unsigned i = 0; i < roster.input.node_count; i++) {
        const struct rest *rest = rest_of(leader, roster.nodes[i].member.incarnation);
        roster.nodes[i].resting =
            rest->incarnation == roster.nodes[i].member.incarnation && now_ns < rest->until_ns;
    }
    // A box that is ahead of etcd is about to put its state back.
    bool is_behind = false;
    for (size_t i = 0; i < roster.box_count; i++) {
        const struct roster_box *box = &roster.boxes[i];
        is_behind |= box->is_live && box->record->answers &&
                     (box->record->epoch > roster.map->epoch ||
                      box->record->serial > shared_serial(state->shared));
    }
    randombytes_buf(&roster.input.lineage, sizeof(roster.input.lineage));
    roster_plan(&roster);
    if (state->map != NULL && snapshot_find(&cluster->mirror.snapshot, KEY_RESTORED) != NULL) {
        resume_after_restore(cluster, &roster, now_ns);
    } else if (!is_behind) {
        note_deaths(leader, &roster, now_ns);
        if (roster.has_next)
            write_map(cluster, roster.next);
        else if (!mark_one(cluster, &roster))
            forget_one(cluster, &roster);
    }
    roster_close(&roster);
}

static void lead(struct cluster *cluster, const struct cluster_state *state)
{
    struct leader *leader = cluster->leader;
    const struct snapshot *snapshot = &cluster->mirror.snapshot;
    uint64_t now_ns = clock_monotonic_ns();
    compactor_step(cluster);
    bool is_due = now_ns - leader->planned_ns > IDLE_PLAN_NS;
    bool has_news = snapshot->revision != leader->planned_revision &&
                    snapshot_revision_of(snapshot, KEY_MAP) != leader->replaced_revision;
    if (has_news && now_ns < leader->next_plan_ns) {
        timer_once(leader->timer, (unsigned)((leader->next_plan_ns - now_ns) / NS_PER_MS) + 1);
        return;
    }
    timer_once(leader->timer, IDLE_PLAN_NS / NS_PER_MS / 4);
    if ((!has_news && !is_due) || shared_copies(state->shared) == 0)
        return;
    leader->planned_revision = snapshot->revision;
    leader->planned_ns = now_ns;
    plan(cluster, state, now_ns);
    // Planning gets half of the daemon's time at most.
    leader->next_plan_ns = now_ns + MAX(PLAN_GAP_NS, 2 * (clock_monotonic_ns() - now_ns));
}

void leader_step(struct cluster *cluster, const struct cluster_state *state)
{
    struct leader *leader = cluster->leader;
    struct full_key key = cluster_key(cluster, KEY_LEADER, "");
    const struct snapshot_entry *seat = snapshot_find(&cluster->mirror.snapshot, KEY_LEADER);
    bool leads = seat != NULL && cluster->lease.id != 0 && seat->lease == cluster->lease.id;
    if (leads != leader->leads) {
        control_log(leads ? "leading the cluster" : "no longer leading the cluster");
        leader->leads = leads;
        leader->replaced_revision = -1;
        leader->planned_revision = leader->restored_revision = 0;
        mirror_follow(&cluster->mirror, cluster_range(cluster, leads ? KEY_BOXES : KEY_STATE));
        return;
    }
    if (leader->is_busy || cluster->lease.id == 0)
        return;
    bool is_fit = state != NULL && (cluster->is_in_step || !cluster->own.answers);
    if (leads && is_fit) {
        lead(cluster, state);
    } else if (leads && cluster->trouble.text[0] != '\0') {
        json_t *transaction = fenced_transaction(cluster);
        etcd_then_delete(transaction, etcd_range(key.text, NULL));
        commit(cluster, transaction);
    } else if (seat == NULL && is_fit && cluster->is_enrolled) {
        json_t *transaction = etcd_transaction();
        etcd_if_revision(transaction, key.text, 0);
        etcd_then_put(transaction, key.text, bytes_of_text(cluster->own.member.name),
                      cluster->lease.id);
        commit(cluster, transaction);
    }
}

bool leader_leads(const struct cluster *cluster)
{
    return cluster->leader->leads;
}

void leader_start(struct cluster *cluster)
{
    cluster->leader = control_allocate(sizeof(*cluster->leader));
    cluster->leader->timer = timer_new(cluster->control, cluster_stir, cluster);
}

void leader_stop(struct cluster *cluster)
{
    timer_free(cluster->leader->timer);
    free(cluster->leader);
}
