#include <unistd.h>

#include "base/clock.h"
#include "control/daemon/config.h"
#include "control/daemon/dataplane.h"
#include "control/daemon/ops.h"

static void on_status(void *context, const struct message *reply)
{
    struct exchange *exchange = context;
    const struct control *control = exchange->control;
    if (message_error(reply) == NULL) {
        json_object_update_new(
            reply->body,
            json_pack("{s:o, s:o, s:{s:s, s:i, s:I}}", "config",
                      json_safe_text(bytes_of_text(config_path(control))), "runtime_dir",
                      json_safe_text(bytes_of_text(control->listener.folder)), "control", "version",
                      SHRIKE_VERSION, "pid", getpid(), "uptime_seconds",
                      (clock_unix_ms() - control->started_ms) / 1000));
        json_object_update_new(reply->body,
                               json_pack("{s:s?, s:b}", "http", control->http_url, "in_cluster",
                                         settings_in_cluster(control->settings)));
    }
    exchange_relay(exchange, reply);
}

void op_status(struct exchange *exchange)
{
    dataplane_ask(exchange->control, json_pack("{s:s}", "op", "status"), BYTES(""), on_status,
                  exchange);
}
