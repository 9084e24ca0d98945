// Where tenants are kept: a lone node's config file, or a cluster's etcd.
#pragma once

#include "api/tenant_fields.h"
#include "control/daemon/exchange.h"

// A cluster's module puts its own in control->tenant_storage when it starts.
struct tenant_storage {
    // Applies tenant_list_change(list, exchange->request.body) to the latest list, and stores the
    // result, both as one step. Ends the exchange, with {} once the dataplane has the new list.
    void (*change)(struct tenant_storage *storage, struct exchange *exchange);
};

// Gives the dataplane its whole list. `handle` is as for dataplane_ask.
void tenants_push(struct control *control, const struct tenant_list *list, reply_handler *handle,
                  void *context);
