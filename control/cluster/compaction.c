// etcd keeps every old value until it is told not to, and stops taking writes at its quota. But a
// compaction takes the history of all of its users, so it is made only while Shrike is the only
// one.
#include <stdlib.h>

#include "base/clock.h"
#include "control/cluster/parts.h"

#define PERIOD_NS (60 * NS_PER_SECOND)
// A watch that is further behind than this starts afresh.
#define KEPT_REVISIONS 500

struct compactor {
    uint64_t next_ns;
    bool has_seen_others; // at the last look
};

static bool counts_none(json_t *reply, size_t step)
{
    json_t *range = etcd_gotten(reply, step);
    return range != NULL && etcd_number(range, "count") == 0;
}

static void on_counted(void *context, json_t *reply, const char *error)
{
    struct cluster *cluster = context;
    struct compactor *compactor = cluster->compactor;
    bool is_barred = error != NULL && strstr(error, "permission denied") != NULL;
    if (cluster->is_stopping || (error != NULL && !is_barred))
        return;
    bool had_seen_others = compactor->has_seen_others;
    compactor->has_seen_others = !counts_none(reply, 0) || !counts_none(reply, 1);
    json_int_t revision = etcd_revision(reply) - KEPT_REVISIONS;
    if (compactor->has_seen_others && !had_seen_others)
        control_log("not compacting etcd, as %s outside " KEY_ROOT
                    "; see that etcd runs with --auto-compaction-retention",
                    is_barred ? "this user may not look for keys" : "it has keys");
    else if (!compactor->has_seen_others && !had_seen_others && revision > 0)
        etcd_ask(cluster->etcd, "kv/compaction", json_pack("{s:I}", "revision", revision),
                 ETCD_PATIENCE_MS, NULL, NULL);
}

static void then_count(json_t *transaction, struct bytes first, struct bytes end)
{
    etcd_then_get(transaction, json_pack("{s:o, s:o, s:b}", "key", json_base64(first), "range_end",
                                         json_base64(end), "count_only", true));
}

void compactor_step(struct cluster *cluster)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns < cluster->compactor->next_ns || !cluster->control->settings->etcd_compaction)
        return;
    cluster->compactor->next_ns = now_ns + PERIOD_NS;
    // A zero byte is the least key, and as an end it stands for none.
    json_t *transaction = etcd_transaction();
    then_count(transaction, BYTES("\0"), BYTES(KEY_ROOT));
    then_count(transaction, BYTES(KEY_AFTER_ROOT), BYTES("\0"));
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_counted, cluster);
}

void compactor_start(struct cluster *cluster)
{
    cluster->compactor = control_allocate(sizeof(*cluster->compactor));
}

void compactor_stop(struct cluster *cluster)
{
    free(cluster->compactor);
}
