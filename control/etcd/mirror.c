#include "control/etcd/mirror.h"

#include "control/daemon/timer.h"

#define READ_MS 5000
#define RETRY_MS 200
#define PROBE_MS 500
#define PROBE_PATIENCE_MS 2000
// A probe makes etcd go through every key.
#define KEYS_PROBED_PER_MS 8

static void stop_following(struct mirror *mirror)
{
    etcd_cancel(mirror->reading);
    etcd_cancel(mirror->probe);
    mirror->reading = mirror->probe = NULL;
    mirror->is_current = mirror->has_lagged = false;
}

static void start_afresh(struct mirror *mirror, const char *cause, unsigned delay_ms)
{
    stop_following(mirror);
    fail_with(&mirror->trouble, "%s", cause);
    timer_once(mirror->timer, delay_ms);
    mirror->changed(mirror->context);
}

static void on_event(void *context, json_t *message, const char *error)
{
    struct mirror *mirror = context;
    if (error != NULL) {
        mirror->reading = NULL;
        start_afresh(mirror, error, RETRY_MS);
    } else if (json_object_get(message, "events") != NULL) {
        snapshot_apply(&mirror->snapshot, message);
        mirror->has_lagged = false;
        mirror->changed(mirror->context);
    }
}

static void await_probe(struct mirror *mirror)
{
    timer_once(mirror->timer, PROBE_MS + (unsigned)mirror->snapshot.count / KEYS_PROBED_PER_MS);
}

static void on_range(void *context, json_t *reply, const char *error)
{
    struct mirror *mirror = context;
    mirror->reading = NULL;
    if (error != NULL) {
        start_afresh(mirror, error, RETRY_MS);
        return;
    }
    snapshot_clear(&mirror->snapshot);
    snapshot_add_range(&mirror->snapshot, reply);
    json_t *watch = json_copy(mirror->range);
    json_object_set_new(watch, "start_revision", json_integer(mirror->snapshot.revision + 1));
    mirror->reading =
        etcd_watch(mirror->etcd, json_pack("{s:o}", "create_request", watch), on_event, mirror);
    mirror->is_current = true;
    await_probe(mirror);
    mirror->changed(mirror->context);
}

static void on_probe(void *context, json_t *reply, const char *error)
{
    struct mirror *mirror = context;
    mirror->probe = NULL;
    if (error != NULL || etcd_revision(reply) < mirror->probed_revision) {
        start_afresh(mirror, error ?: "etcd has gone back in time", 0);
        return;
    }
    // The count is of all keys in the range, and so shows deletions.
    bool lags = mirror->snapshot.revision == mirror->probed_revision &&
                (json_object_get(reply, "kvs") != NULL ||
                 etcd_number(reply, "count") != (int64_t)mirror->snapshot.count);
    if (lags && mirror->has_lagged) {
        start_afresh(mirror, "etcd's watch has fallen silent", 0);
        return;
    }
    mirror->has_lagged = lags;
    await_probe(mirror);
}

static void on_timer(void *context)
{
    struct mirror *mirror = context;
    json_t *request = json_copy(mirror->range);
    if (!mirror->is_current) {
        mirror->reading = etcd_ask(mirror->etcd, "kv/range", request, READ_MS, on_range, mirror);
        return;
    }
    mirror->probed_revision = mirror->snapshot.revision;
    json_object_update_new(request,
                           json_pack("{s:b, s:i, s:I}", "keys_only", true, "limit", 1,
                                     "min_mod_revision", (json_int_t)mirror->probed_revision + 1));
    mirror->probe =
        etcd_ask(mirror->etcd, "kv/range", request, PROBE_PATIENCE_MS, on_probe, mirror);
}

void mirror_init(struct mirror *mirror, struct control *control, struct etcd *etcd,
                 const char *prefix, void (*changed)(void *context), void *context)
{
    *mirror = (struct mirror){.snapshot.prefix = prefix,
                              .etcd = etcd,
                              .changed = changed,
                              .context = context,
                              .timer = timer_new(control, on_timer, mirror)};
}

void mirror_follow(struct mirror *mirror, json_t *range)
{
    stop_following(mirror);
    mirror->trouble.text[0] = '\0';
    json_decref(mirror->range);
    mirror->range = range;
    timer_once(mirror->timer, 0);
}

void mirror_release(struct mirror *mirror)
{
    stop_following(mirror);
    timer_free(mirror->timer);
    json_decref(mirror->range);
    snapshot_clear(&mirror->snapshot);
}
