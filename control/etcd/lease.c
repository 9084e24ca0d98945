#include "control/etcd/lease.h"

#include <sys/param.h>

#include "control/daemon/timer.h"
#include "control/etcd/requests.h"

// The shortest that etcd grants by default. It leaves time to try two endpoints.
#define LEASE_SECONDS 2
#define RENEW_MS 400
#define PATIENCE_MS 600
#define RETRY_MS 100

static void on_reply(void *context, json_t *reply, const char *error)
{
    struct lease *lease = context;
    lease->call = NULL;
    if (error != NULL) {
        lease->failures++;
        timer_once(lease->timer, RETRY_MS);
        return;
    }
    lease->failures = 0;
    int64_t id = etcd_number(reply, "TTL") > 0 ? etcd_number(reply, "ID") : 0;
    timer_once(lease->timer, id != 0 ? RENEW_MS : RETRY_MS);
    if (id != lease->id) {
        lease->id = id;
        lease->changed(lease->context);
    }
}

static void on_timer(void *context)
{
    struct lease *lease = context;
    // Grows, in case etcd is only slow.
    unsigned patience_ms = PATIENCE_MS * MIN(MAX(lease->failures, 1), 4);
    bool is_held = lease->id != 0;
    json_t *request = is_held ? json_pack("{s:I}", "ID", (json_int_t)lease->id)
                              : json_pack("{s:i}", "TTL", LEASE_SECONDS);
    lease->call = etcd_ask(lease->etcd, is_held ? "lease/keepalive" : "lease/grant", request,
                           patience_ms, on_reply, lease);
}

void lease_init(struct lease *lease, struct control *control, struct etcd *etcd,
                void (*changed)(void *context), void *context)
{
    *lease = (struct lease){.etcd = etcd,
                            .changed = changed,
                            .context = context,
                            .timer = timer_new(control, on_timer, lease)};
    timer_once(lease->timer, 0);
}

void lease_release(struct lease *lease)
{
    etcd_cancel(lease->call);
    timer_free(lease->timer);
}
