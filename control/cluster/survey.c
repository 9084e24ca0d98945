#include "control/cluster/survey.h"

#include <stdlib.h>

#include "base/clock.h"
#include "control/daemon/timer.h"

#define READ_PATIENCE_MS 2000
#define MAX_CONFLICTS 50
#define DELIVERY_POLL_MS 5
#define DELIVERY_NS (3 * NS_PER_SECOND)

struct survey {
    LIST_ENTRY(survey) list;
    struct exchange *exchange;
    survey_handler *handle;
    unsigned failures;
    unsigned conflicts;

    bool is_storing;
    json_t *reply;
    uint64_t serial;
    struct timer *timer;
    uint64_t deadline_ns;
};

static void survey_read(struct survey *survey);

static void survey_free(struct survey *survey)
{
    LIST_REMOVE(survey, list);
    timer_free(survey->timer);
    json_decref(survey->reply);
    free(survey);
}

static void survey_fail(struct survey *survey, const char *cause, const char *consequence)
{
    exchange_fail(survey->exchange, "%s%s", cause, consequence);
    survey_free(survey);
}

static void on_read(void *context, json_t *reply, const char *error)
{
    struct survey *survey = context;
    struct cluster *cluster = survey->exchange->control->cluster;
    if (error != NULL) {
        if (!cluster->is_stopping && ++survey->failures < cluster->control->settings->etcd.count)
            survey_read(survey);
        else
            survey_fail(survey, error, "; traffic goes on with the last map");
        return;
    }
    struct snapshot snapshot = {.prefix = cluster->prefix};
    snapshot_add_range(&snapshot, reply);
    struct cluster_state state;
    struct failure failure;
    if (cluster_state_read(&state, &snapshot, &failure)) {
        survey->is_storing = false;
        survey->handle(survey->exchange, &snapshot, &state);
        if (!survey->is_storing)
            survey_free(survey);
    } else {
        survey_fail(survey, failure.text, "");
    }
    snapshot_clear(&snapshot);
}

static void survey_read(struct survey *survey)
{
    struct cluster *cluster = survey->exchange->control->cluster;
    etcd_ask(cluster->etcd, "kv/range", cluster_range(cluster, KEY_BOXES), READ_PATIENCE_MS,
             on_read, survey);
}

static void await_delivery(void *context)
{
    struct survey *survey = context;
    const struct box_record *own = &survey->exchange->control->cluster->own;
    if (own->answers && own->serial < survey->serial &&
        clock_monotonic_ns() < survey->deadline_ns) {
        timer_once(survey->timer, DELIVERY_POLL_MS);
        return;
    }
    exchange_reply(survey->exchange, json_incref(survey->reply));
    survey_free(survey);
}

void survey_run(struct exchange *exchange, survey_handler *handle)
{
    struct cluster *cluster = exchange->control->cluster;
    if (cluster == NULL) {
        exchange_fail(exchange, "this node is not in a cluster; the setting etcd puts it in one");
        return;
    }
    if (cluster->is_stopping) {
        exchange_fail(exchange, "the daemon is stopping");
        return;
    }
    struct survey *survey = exchange->state = control_allocate(sizeof(*survey));
    *survey = (struct survey){.exchange = exchange,
                              .handle = handle,
                              .timer = timer_new(exchange->control, await_delivery, survey)};
    LIST_INSERT_HEAD(&cluster->surveys, survey, list);
    survey_read(survey);
}

static void on_stored(void *context, json_t *reply, const char *error)
{
    struct survey *survey = context;
    if (error != NULL) {
        survey_fail(survey, error, "; the change may or may not have been made");
    } else if (etcd_succeeded(reply)) {
        survey->deadline_ns = clock_monotonic_ns() + DELIVERY_NS;
        await_delivery(survey);
    } else if (++survey->conflicts < MAX_CONFLICTS) {
        survey_read(survey);
    } else {
        survey_fail(survey, "others keep changing the cluster", "; try again");
    }
}

static bool may_store(const struct cluster *cluster, const struct snapshot *snapshot,
                      uint64_t serial, size_t size, struct failure *failure)
{
    const struct box_record *own = &cluster->own;
    if (own->serial >= serial || (own->epoch != 0 && snapshot_find(snapshot, KEY_MAP) == NULL))
        return fail_with(failure, "etcd has lost state that the boxes are putting back; try again");
    return size <= CLUSTER_MAX_SHARED ||
           fail_with(failure, "the nodes' names and the tenants would take over %zu KB in etcd",
                     CLUSTER_MAX_SHARED >> 10);
}

void survey_store(struct exchange *exchange, const struct snapshot *snapshot, json_t *shared,
                  json_t *reply)
{
    struct survey *survey = exchange->state;
    struct cluster *cluster = exchange->control->cluster;
    json_decref(survey->reply);
    survey->reply = reply;
    survey->serial = shared_serial(shared) + 1;
    json_object_set_new(shared, "serial", json_integer((json_int_t)survey->serial));
    struct failure failure;
    if (!may_store(cluster, snapshot, survey->serial, json_dumpb(shared, NULL, 0, JSON_COMPACT),
                   &failure)) {
        json_decref(shared);
        exchange_fail(exchange, "%s", failure.text);
        return;
    }
    struct full_key key = cluster_key(cluster, KEY_SHARED, "");
    json_t *transaction = etcd_transaction();
    etcd_if_revision(transaction, key.text, snapshot_revision_of(snapshot, KEY_SHARED));
    etcd_then_put_json(transaction, key.text, shared, 0);
    survey->is_storing = true;
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_stored, survey);
}

void surveys_stop(struct cluster *cluster)
{
    // Only those that wait for the dataplane are left.
    for (struct survey *survey = LIST_FIRST(&cluster->surveys), *next; survey != NULL;
         survey = next) {
        next = LIST_NEXT(survey, list);
        survey->deadline_ns = 0;
        await_delivery(survey);
    }
}
