// In a cluster, a change to the tenants is a change to the shared record in etcd.
#include <stdlib.h>

#include "control/cluster/survey.h"

static void keep_unknown_fields(json_t *after, json_t *before)
{
    const char *name;
    json_t *tenant;
    json_object_foreach(after, name, tenant)
    {
        const char *field;
        json_t *value;
        struct failure failure;
        json_object_foreach(json_object_get(before, name), field, value)
        {
            if (tenant_field_find(field, &failure) == NULL &&
                json_object_get(tenant, field) == NULL)
                json_object_set(tenant, field, value);
        }
    }
}

static void change_tenants(struct exchange *exchange, const struct snapshot *snapshot,
                           const struct cluster_state *state)
{
    json_t *shared = shared_copy(state->shared);
    struct tenant_list *tenants = control_allocate(sizeof(*tenants));
    struct failure failure;
    json_t *before = json_object_get(shared, "tenants");
    if (tenant_list_from_json(tenants, before, &failure) &&
        tenant_list_change(tenants, exchange->request.body, &failure)) {
        json_t *after = tenant_list_to_json(tenants);
        keep_unknown_fields(after, before);
        json_object_set_new(shared, "tenants", after);
        survey_store(exchange, snapshot, shared, json_object());
    } else {
        json_decref(shared);
        exchange_fail(exchange, "%s", failure.text);
    }
    free(tenants);
}

void cluster_change_tenants(UNUSED struct tenant_storage *storage, struct exchange *exchange)
{
    survey_run(exchange, change_tenants);
}
