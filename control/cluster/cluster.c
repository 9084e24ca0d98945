#include <stdlib.h>

#include "control/cluster/parts.h"
#include "control/daemon/timer.h"

#define RETRY_MS 100
#define FAREWELL_MS 500

struct full_key cluster_key(const struct cluster *cluster, const char *key, const char *name)
{
    struct full_key full;
    snprintf(full.text, sizeof(full.text), "%s%s%s", cluster->prefix, key, name);
    return full;
}

json_t *cluster_range(const struct cluster *cluster, const char *first)
{
    return etcd_range(cluster_key(cluster, first, "").text,
                      cluster_key(cluster, KEY_AFTER_STATE, "").text);
}

void cluster_stir(void *cluster)
{
    timer_once(((struct cluster *)cluster)->step_timer, 0);
}

void cluster_stir_later(struct cluster *cluster)
{
    timer_once(cluster->step_timer, RETRY_MS);
}

// Each kind of trouble is logged when it starts. An outage of etcd has many wordings.
static void log_trouble(struct cluster *cluster, const char *kind, const char *text)
{
    if (strcmp(kind, cluster->logged.text) == 0)
        return;
    fail_with(&cluster->logged, "%s", kind);
    control_log("%s", text[0] != '\0' ? text : "back in touch with the cluster");
}

static void step(void *context)
{
    struct cluster *cluster = context;
    struct mirror *mirror = &cluster->mirror;
    if (cluster->is_stopping)
        return;
    if (!mirror->is_current) {
        cluster->is_in_step = false;
        if (mirror->trouble.text[0] != '\0')
            log_trouble(cluster, "etcd", mirror->trouble.text);
        return;
    }
    struct cluster_state state;
    cluster->trouble.text[0] = '\0';
    bool is_readable = cluster_state_read(&state, &mirror->snapshot, &cluster->trouble);
    if (is_readable) {
        courier_step(cluster, &state);
        enrolment_step(cluster, &state);
        gatherer_step(cluster);
    }
    log_trouble(cluster, cluster->trouble.text, cluster->trouble.text);
    leader_step(cluster, is_readable ? &state : NULL);
}

const struct cluster_map *cluster_current_map(struct cluster *cluster)
{
    struct cluster_state state;
    struct failure failure;
    cluster_state_read(&state, &cluster->mirror.snapshot, &failure);
    return state.map;
}

static bool cluster_start(struct control *control, struct failure *failure)
{
    if (!settings_in_cluster(control->settings))
        return true;
    struct etcd *etcd = etcd_create(control, failure);
    if (etcd == NULL)
        return false;
    struct cluster *cluster = control->cluster = control_allocate(sizeof(*cluster));
    cluster->control = control;
    cluster->etcd = etcd;
    snprintf(cluster->prefix, sizeof(cluster->prefix), KEY_ROOT "%s/", control->settings->cluster);
    cluster->step_timer = timer_new(control, step, cluster);
    cluster->tenant_storage.change = cluster_change_tenants;
    control->tenant_storage = &cluster->tenant_storage;
    mirror_init(&cluster->mirror, control, etcd, cluster->prefix, cluster_stir, cluster);
    mirror_follow(&cluster->mirror, cluster_range(cluster, KEY_STATE));
    lease_init(&cluster->lease, control, etcd, cluster_stir, cluster);
    courier_start(cluster);
    enrolment_start(cluster);
    leader_start(cluster);
    compactor_start(cluster);
    gatherer_start(cluster);
    return true;
}

static void on_answer(void *is_answered, UNUSED json_t *reply, UNUSED const char *error)
{
    *(bool *)is_answered = true;
}

static void on_too_late(void *is_too_late)
{
    *(bool *)is_too_late = true;
}

// Says so if the dataplane has ended too, and gives up the lease, so that nobody waits for either.
// It runs a loop of its own, as the daemon's would wake modules that have stopped.
static void bid_farewell(struct cluster *cluster)
{
    struct control parting = {.events = event_base_new(), .settings = cluster->control->settings};
    CHECK(parting.events != NULL);
    struct failure failure;
    struct etcd *etcd = etcd_create(&parting, &failure);
    bool is_too_late = false;
    struct timer *timer = timer_new(&parting, on_too_late, &is_too_late);
    timer_once(timer, FAREWELL_MS);
    bool is_answered = false;
    courier_check_pulse(cluster);
    for (unsigned turn = 0; turn < 2 && etcd != NULL && !is_too_late; turn++) {
        json_t *request = turn == 0 ? enrolment_last_words(cluster)
                                    : json_pack("{s:I}", "ID", (json_int_t)cluster->lease.id);
        is_answered = request == NULL;
        if (request != NULL)
            etcd_ask(etcd, turn == 0 ? "kv/txn" : "lease/revoke", request, FAREWELL_MS, on_answer,
                     &is_answered);
        while (!is_answered && !is_too_late)
            event_base_loop(parting.events, EVLOOP_ONCE);
    }
    if (etcd != NULL)
        etcd_destroy(etcd);
    timer_free(timer);
    event_base_free(parting.events);
}

static void cluster_stop(struct control *control)
{
    struct cluster *cluster = control->cluster;
    if (cluster == NULL)
        return;
    cluster->is_stopping = true;
    lease_release(&cluster->lease);
    if (cluster->lease.id != 0)
        bid_farewell(cluster);
    mirror_release(&cluster->mirror);
    etcd_destroy(cluster->etcd);
    surveys_stop(cluster);
    gatherer_stop(cluster);
    compactor_stop(cluster);
    leader_stop(cluster);
    enrolment_stop(cluster);
    courier_stop(cluster);
    timer_free(cluster->step_timer);
    free(cluster);
    control->cluster = NULL;
}

static void on_dataplane_change(struct control *control)
{
    if (control->cluster != NULL)
        courier_poll(control->cluster);
}

const struct control_module cluster_module = {cluster_start, cluster_stop, on_dataplane_change,
                                              on_dataplane_change};
