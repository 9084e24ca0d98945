// Collecting a summary from every box, through etcd. The asker puts state/ask/ID, and each box
// answers at summaries/ID/NAME. All of these keys are on the asker's lease, so none outlives it.
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "control/cluster/parts.h"
#include "control/daemon/timer.h"

#define POLL_MS 40
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define MAX_GATHERINGS 16

struct gathering {
    LIST_ENTRY(gathering) list;
    struct cluster *cluster;
    char id[sizeof("0123456789abcdef/")];
    gather_handler *handle;
    void *context;
    struct timer *timer;
    uint64_t deadline_ns;
    bool is_last_look;
};

struct gatherer {
    summary_source *source;
    void *context;
    LIST_HEAD(, gathering) gatherings;
    unsigned count;
};

void cluster_set_summary_source(struct cluster *cluster, summary_source *source, void *context)
{
    cluster->gatherer->source = source;
    cluster->gatherer->context = context;
}

static json_t *answers_of(const struct gathering *gathering)
{
    return etcd_folder(cluster_key(gathering->cluster, KEY_SUMMARIES, gathering->id).text);
}

static void finish(struct gathering *gathering, const struct box_summary *summaries, size_t count,
                   const char *error)
{
    struct cluster *cluster = gathering->cluster;
    if (!cluster->is_stopping) {
        json_t *transaction = etcd_transaction();
        etcd_then_delete(transaction,
                         etcd_range(cluster_key(cluster, KEY_ASK, gathering->id).text, NULL));
        etcd_then_delete(transaction, answers_of(gathering));
        etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, NULL, NULL);
    }
    LIST_REMOVE(gathering, list);
    cluster->gatherer->count--;
    gathering->handle(gathering->context, summaries, count, error);
    timer_free(gathering->timer);
    free(gathering);
}

static void hand_over(struct gathering *gathering, json_t *reply)
{
    struct full_key folder = cluster_key(gathering->cluster, KEY_SUMMARIES, gathering->id);
    struct snapshot boxes = {.prefix = gathering->cluster->prefix};
    struct snapshot answers = {.prefix = folder.text};
    snapshot_add_range(&boxes, etcd_gotten(reply, 0));
    snapshot_add_range(&answers, etcd_gotten(reply, 1));
    struct box_summary *summaries = control_allocate((boxes.count + 1) * sizeof(*summaries));
    size_t count = 0;
    for (size_t i = 0; i < boxes.count; i++) {
        const struct box_record *box = entry_box(&boxes.entries[i]);
        if (box == NULL)
            continue;
        const struct snapshot_entry *answer = snapshot_find(&answers, box->member.name);
        summaries[count++] = (struct box_summary){box->member.name, box->role,
                                                  answer != NULL ? answer->value : BYTES("")};
    }
    finish(gathering, summaries, count, NULL);
    free(summaries);
    snapshot_clear(&answers);
    snapshot_clear(&boxes);
}

static void on_look(void *context, json_t *reply, const char *error)
{
    struct gathering *gathering = context;
    if (error != NULL) {
        finish(gathering, NULL, 0, error);
    } else if (gathering->is_last_look) {
        hand_over(gathering, reply);
    } else {
        json_t *boxes = etcd_gotten(reply, 0);
        gathering->is_last_look = clock_monotonic_ns() > gathering->deadline_ns ||
                                  (boxes != NULL && etcd_number(etcd_gotten(reply, 1), "count") >=
                                                        etcd_number(boxes, "count"));
        timer_once(gathering->timer, gathering->is_last_look ? 0 : POLL_MS);
    }
}

static void look(void *context)
{
    struct gathering *gathering = context;
    struct cluster *cluster = gathering->cluster;
    json_t *ranges[] = {etcd_folder(cluster_key(cluster, KEY_LIVE, "").text),
                        answers_of(gathering)};
    json_t *transaction = etcd_transaction();
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        json_object_set_new(ranges[i], "count_only", json_boolean(!gathering->is_last_look));
        etcd_then_get(transaction, ranges[i]);
    }
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_look, gathering);
}

void cluster_gather(struct cluster *cluster, json_t *question, gather_handler *handle,
                    void *context)
{
    struct gatherer *gatherer = cluster->gatherer;
    bool is_cut_off = cluster->lease.id == 0 || cluster->is_stopping;
    if (is_cut_off || gatherer->count == MAX_GATHERINGS) {
        json_decref(question);
        handle(context, NULL, 0,
               is_cut_off ? "this box is not in touch with etcd"
                          : "the cluster is being asked too much at once; try again");
        return;
    }
    struct gathering *gathering = control_allocate(sizeof(*gathering));
    *gathering = (struct gathering){.cluster = cluster,
                                    .handle = handle,
                                    .context = context,
                                    .timer = timer_new(cluster->control, look, gathering),
                                    .deadline_ns = clock_monotonic_ns() + PATIENCE_NS};
    sprintf(gathering->id, "%08" PRIx32 "%08" PRIx32 "/", randombytes_random(),
            randombytes_random());
    LIST_INSERT_HEAD(&gatherer->gatherings, gathering, list);
    gatherer->count++;
    json_t *transaction = etcd_transaction();
    etcd_then_put_json(transaction, cluster_key(cluster, KEY_ASK, gathering->id).text, question,
                       cluster->lease.id);
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_look, gathering);
}

static void answer(struct cluster *cluster, const struct snapshot_entry *ask, json_t *question)
{
    struct gatherer *gatherer = cluster->gatherer;
    char name[ETCD_MAX_KEY];
    snprintf(name, sizeof(name), "%.32s%s", ask->key + strlen(KEY_ASK), cluster->own.member.name);
    struct bytes summary = {0};
    if (gatherer->source != NULL)
        summary = gatherer->source(gatherer->context, question);
    json_t *transaction = etcd_transaction();
    etcd_if_lease(transaction, cluster_key(cluster, ask->key, "").text, ask->lease);
    bool fits = summary.data != NULL && summary.length <= SUMMARY_MAX_SIZE;
    etcd_then_put(transaction, cluster_key(cluster, KEY_SUMMARIES, name).text,
                  fits ? summary : BYTES(""), ask->lease);
    free((char *)summary.data);
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, NULL, NULL);
}

void gatherer_step(struct cluster *cluster)
{
    struct snapshot_entry *ask = NULL;
    while (cluster->is_enrolled &&
           (ask = snapshot_next(&cluster->mirror.snapshot, KEY_ASK, ask)) != NULL) {
        // One that has been parsed has been answered.
        if (ask->parsed == NULL && ask->lease != 0 && entry_json(ask) != NULL)
            answer(cluster, ask, entry_json(ask));
    }
}

void gatherer_start(struct cluster *cluster)
{
    cluster->gatherer = control_allocate(sizeof(*cluster->gatherer));
}

void gatherer_stop(struct cluster *cluster)
{
    for (struct gathering *at = LIST_FIRST(&cluster->gatherer->gatherings), *next; at != NULL;
         at = next) {
        next = LIST_NEXT(at, list);
        finish(at, NULL, 0, "the daemon is stopping");
    }
    free(cluster->gatherer);
}
