// Between etcd and the dataplane. The newer side wins: the dataplane also keeps the map and the
// shared record, and if etcd comes back empty or from a backup, they are put back there.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/cluster/parts.h"
#include "control/cluster/planner.h"
#include "control/daemon/dataplane.h"
#include "control/daemon/timer.h"

#define POLL_MS 100
#define EAGER_POLL_MS 20
#define EAGER_NS NS_PER_SECOND // after a new map
#define STALL_NS (2 * NS_PER_SECOND)
#define RETRY_NS NS_PER_SECOND
#define USED_STEPS 32

struct courier {
    struct timer *timer;
    uint64_t polled_ns; // 0 unless a poll is under way
    uint64_t delivered_ns;
    uint64_t lineage; // of the dataplane's map
    unsigned waiting; // requests that deliver or restore
    bool is_stale;    // one has ended since the last poll was sent
    bool is_fresh;    // the last poll was sent after all of them
    struct failure refusal;
    uint64_t refused_ns;
};

// The planner knows only these steps, so the record need not change between them.
static uint32_t round_silence(uint32_t ms)
{
    static const uint32_t steps[] = {SILENCE_OF_LAST_COPY_MS, SILENCE_OF_ONE_LINK_MS,
                                     SILENCE_WITH_DAEMON_MS, SILENCE_WITHOUT_DAEMON_MS};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (ms >= steps[i])
            return steps[i];
    }
    return 0;
}

static void take_report(struct box_record *own, const struct message *reply)
{
    struct failure failure;
    free(own->report);
    own->report = node_report_decode(reply->attachment, &failure);
    for (unsigned i = 0; own->report != NULL && i < own->report->peer_count; i++)
        own->report->peers[i].silent_ms = round_silence(own->report->peers[i].silent_ms);
    own->epoch = json_count(reply->body, "epoch");
    own->serial = json_count(reply->body, "serial");
    own->room = json_count(reply->body, "room");
    uint64_t used = json_count(reply->body, "used");
    if ((used > own->used ? used - own->used : own->used - used) > own->room / USED_STEPS)
        own->used = used;
}

static void on_report(void *context, const struct message *reply)
{
    struct cluster *cluster = context;
    struct courier *courier = cluster->courier;
    struct box_record *own = &cluster->own;
    struct failure failure;
    courier->polled_ns = 0;
    if (message_error(reply) != NULL ||
        !endpoint_parse(message_text(reply, "address"), 0, &own->member.endpoint, &failure))
        return;
    uint64_t incarnation = json_id_value(json_object_get(reply->body, "incarnation"));
    if (incarnation != own->member.incarnation) {
        // Two dataplanes cannot share a runtime folder.
        memmove(own->ended + 1, own->ended, sizeof(own->ended) - sizeof(own->ended[0]));
        own->ended[0] = own->member.incarnation;
        cluster->is_in_step = cluster->is_enrolled = false;
    }
    own->member.incarnation = incarnation;
    own->answers = true;
    courier->lineage = json_id_value(json_object_get(reply->body, "lineage"));
    courier->is_fresh = !courier->is_stale;
    take_report(own, reply);
    cluster_stir(cluster);
}

void courier_check_pulse(struct cluster *cluster)
{
    struct box_record *own = &cluster->own;
    if (box_record_has_ended(own, own->member.incarnation) ||
        dataplane_hello(cluster->control) != NULL)
        return;
    // A closed connection alone is no proof.
    int socket = runtime_connect(cluster->control->listener.folder, RUNTIME_DATAPLANE, 0);
    if (socket >= 0) {
        close(socket);
    } else if (errno == ECONNREFUSED || errno == ENOENT) {
        own->ended[BOX_MAX_ENDED - 1] = 0;
        box_record_add_ended(own, own->member.incarnation);
        own->answers = false;
        cluster_stir(cluster);
    }
}

void courier_poll(void *context)
{
    struct cluster *cluster = context;
    struct courier *courier = cluster->courier;
    uint64_t now_ns = clock_monotonic_ns();
    bool is_connected = dataplane_hello(cluster->control) != NULL;
    bool is_eager =
        now_ns - courier->delivered_ns < EAGER_NS || (!is_connected && cluster->own.answers);
    timer_once(courier->timer, is_eager ? EAGER_POLL_MS : POLL_MS);
    if (!is_connected) {
        courier_check_pulse(cluster);
    } else if (courier->polled_ns == 0) {
        courier->polled_ns = now_ns;
        courier->is_stale = false;
        dataplane_ask(cluster->control, json_pack("{s:s}", "op", "cluster.report"), BYTES(""),
                      on_report, cluster);
    } else if (now_ns - courier->polled_ns > STALL_NS && cluster->own.answers) {
        cluster->own.answers = false;
        cluster_stir(cluster);
    }
}

static void end_errand(struct cluster *cluster, const char *error)
{
    struct courier *courier = cluster->courier;
    courier->waiting--;
    courier->is_stale = true;
    courier->is_fresh = false;
    if (error != NULL) {
        fail_with(&courier->refusal, "%s", error);
        courier->refused_ns = clock_monotonic_ns();
    }
    timer_once(courier->timer, 0);
}

static void on_delivered(void *cluster, const struct message *reply)
{
    end_errand(cluster, message_error(reply));
}

static void ask(struct cluster *cluster, json_t *request, struct bytes attachment,
                reply_handler *handle)
{
    cluster->courier->waiting++;
    dataplane_ask(cluster->control, request, attachment, handle, cluster);
}

static void on_restored(void *cluster, UNUSED json_t *reply, const char *error)
{
    end_errand(cluster, error);
}

// Puts the dataplane's value in etcd, unless etcd's has caught up.
static void restore(struct cluster *cluster, const char *key, const struct message *reply)
{
    const struct snapshot *snapshot = &cluster->mirror.snapshot;
    struct cluster_state state;
    struct failure failure;
    bool is_map = strcmp(key, KEY_MAP) == 0;
    if (message_error(reply) != NULL || reply->attachment.length == 0 || cluster->is_stopping ||
        !cluster_state_read(&state, snapshot, &failure) ||
        (is_map ? state.map != NULL && (state.map->epoch >= cluster->own.epoch ||
                                        state.map->lineage != cluster->courier->lineage)
                : shared_serial(state.shared) >= cluster->own.serial)) {
        end_errand(cluster, message_error(reply));
        return;
    }
    control_log("etcd's %s is missing or out of date; putting this box's back", key);
    json_t *transaction = etcd_transaction();
    etcd_if_revision(transaction, cluster_key(cluster, key, "").text,
                     snapshot_revision_of(snapshot, key));
    etcd_then_put(transaction, cluster_key(cluster, key, "").text, reply->attachment, 0);
    if (is_map)
        etcd_then_put(transaction, cluster_key(cluster, KEY_RESTORED, "").text, BYTES(""), 0);
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_restored, cluster);
}

static void on_map_recalled(void *cluster, const struct message *reply)
{
    restore(cluster, KEY_MAP, reply);
}

static void on_shared_recalled(void *cluster, const struct message *reply)
{
    restore(cluster, KEY_SHARED, reply);
}

static void deliver_shared(struct cluster *cluster, json_t *shared)
{
    struct courier *courier = cluster->courier;
    struct tenant_list *tenants = control_allocate(sizeof(*tenants));
    struct failure failure;
    courier->waiting++;
    if (tenant_list_from_json(tenants, json_object_get(shared, "tenants"), &failure)) {
        tenants_push(cluster->control, tenants, on_delivered, cluster);
        ask(cluster,
            json_pack("{s:s, s:I}", "op", "cluster.set-shared", "serial",
                      (json_int_t)shared_serial(shared)),
            snapshot_find(&cluster->mirror.snapshot, KEY_SHARED)->value, on_delivered);
    } else {
        end_errand(cluster, failure.text);
    }
    free(tenants);
}

void courier_step(struct cluster *cluster, const struct cluster_state *state)
{
    struct courier *courier = cluster->courier;
    const struct box_record *own = &cluster->own;
    if (own->member.incarnation == 0 || !own->answers)
        return;
    if (state->map != NULL && own->epoch != 0 && state->map->lineage != courier->lineage) {
        cluster->is_in_step = false;
        fail_with(&cluster->trouble,
                  "etcd holds another cluster than the one that this dataplane "
                  "is in; check etcd and cluster, or restart the dataplane to join it");
        return;
    }
    uint64_t epoch = state->map != NULL ? state->map->epoch : 0;
    uint64_t serial = shared_serial(state->shared);
    cluster->is_in_step = own->epoch <= epoch && own->serial <= serial;
    bool may_retry = clock_monotonic_ns() - courier->refused_ns > RETRY_NS;
    if (own->epoch == epoch && own->serial == serial)
        courier->refusal.text[0] = '\0';
    cluster->trouble = courier->refusal;
    if (courier->waiting > 0 || !courier->is_fresh)
        return;

    // The map goes back first, or the leader would make a first map for the wishes.
    if (own->epoch > epoch && may_retry)
        ask(cluster, json_pack("{s:s}", "op", "cluster.get-map"), BYTES(""), on_map_recalled);
    else if (own->serial > serial && may_retry)
        ask(cluster, json_pack("{s:s}", "op", "cluster.get-shared"), BYTES(""), on_shared_recalled);
    else if (own->serial < serial && may_retry)
        deliver_shared(cluster, state->shared);
    if (own->epoch < epoch) {
        courier->delivered_ns = clock_monotonic_ns();
        ask(cluster, json_pack("{s:s}", "op", "cluster.set-map"),
            snapshot_find(&cluster->mirror.snapshot, KEY_MAP)->value, on_delivered);
    }
}

void courier_start(struct cluster *cluster)
{
    cluster->courier = control_allocate(sizeof(*cluster->courier));
    cluster->courier->timer = timer_new(cluster->control, courier_poll, cluster);
    timer_once(cluster->courier->timer, 0);
}

void courier_stop(struct cluster *cluster)
{
    timer_free(cluster->courier->timer);
    free(cluster->courier);
    free(cluster->own.report);
}
