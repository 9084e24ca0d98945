// Requests about tenants, wherever they are stored.
#include "control/daemon/dataplane.h"
#include "control/daemon/ops.h"
#include "control/daemon/tenant_storage.h"

void tenants_push(struct control *control, const struct tenant_list *list, reply_handler *handle,
                  void *context)
{
    dataplane_ask(control, json_pack("{s:s}", "op", "config.apply"),
                  (struct bytes){(const char *)list, sizeof(*list)}, handle, context);
}

void op_tenant_change(struct exchange *exchange)
{
    struct tenant_storage *storage = exchange->control->tenant_storage;
    if (storage != NULL)
        storage->change(storage, exchange);
    else
        exchange_fail(exchange, "this box has nowhere to keep tenants");
}

static void on_tenants(void *context, const struct message *reply)
{
    struct exchange *exchange = context;
    if (message_error(reply) != NULL) {
        exchange_relay(exchange, reply);
        return;
    }
    json_t *tenants = json_loadb(reply->attachment.data, reply->attachment.length, 0, NULL);
    exchange_reply(exchange, json_pack("{s:o?, s:b}", "tenants", tenants, "in_cluster",
                                       settings_in_cluster(exchange->control->settings)));
}

void op_tenant_list(struct exchange *exchange)
{
    dataplane_ask(exchange->control, json_pack("{s:s}", "op", "tenants.get"), BYTES(""), on_tenants,
                  exchange);
}
