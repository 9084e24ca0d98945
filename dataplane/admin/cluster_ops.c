// What the daemon gives to, and learns from, a box in a cluster.
#include <inttypes.h>
#include <stdlib.h>

#include "admin/ops.h"
#include "api/cluster_encoding.h"
#include "drivers/driver.h"
#include "peer/membership.h"

static bool is_in_cluster(struct admin_call *call)
{
    return call->admin->membership != NULL ||
           fail_with(&call->failure, "this dataplane was started without --etcd");
}

// Takes the bytes.
static bool attach(struct admin_call *call, struct bytes bytes)
{
    void *to = admin_attach(call, bytes.length);
    if (to != NULL)
        memcpy(to, bytes.data, bytes.length);
    free((char *)bytes.data);
    return to != NULL;
}

static void set_id(json_t *object, const char *field, uint64_t id)
{
    json_object_set_new(object, field, json_sprintf("%016" PRIx64, id));
}

// A node's reply has its encoded report attached.
bool admin_cluster_report(struct admin_call *call)
{
    if (!is_in_cluster(call))
        return false;
    struct admin *admin = call->admin;
    const struct cluster_map *map = membership_map(admin->membership);
    char address[ENDPOINT_MAX_TEXT];
    endpoint_format(&admin->driver->endpoint, address);
    set_id(call->reply, "incarnation", admin->membership->incarnation);
    set_id(call->reply, "lineage", map->lineage);
    json_object_set_new(call->reply, "address", json_string(address));
    json_object_set_new(call->reply, "epoch", json_integer((json_int_t)map->epoch));
    if (admin->fill_report == NULL)
        return true;

    struct cluster_report report = {0};
    admin->fill_report(admin->reporter, &report);
    report.incarnation = admin->membership->incarnation;
    struct node_report *compact = node_report_create(&report, map);
    struct bytes encoded = node_report_encode(compact);
    free(compact);
    return attach(call, encoded);
}

// The attachment is an encoded map.
bool admin_cluster_set_map(struct admin_call *call)
{
    if (!is_in_cluster(call))
        return false;
    struct membership *membership = call->admin->membership;
    const struct cluster_map *map = membership_map(membership);
    struct cluster_map *draft = membership_draft(membership);
    if (!cluster_map_decode(call->request.attachment, draft, &call->failure))
        return false;
    if (map->epoch != 0 && draft->lineage != map->lineage)
        return fail_with(&call->failure, "the map is of another cluster than the one that this "
                                         "dataplane is in; restart the dataplane to join it");
    if (draft->epoch < map->epoch)
        return fail_with(&call->failure,
                         "the map's epoch is %" PRIu64 ", and this dataplane has %" PRIu64,
                         draft->epoch, map->epoch);
    if (draft->epoch > map->epoch)
        membership_publish(membership, call->admin->engine);
    return true;
}

// Attaches nothing before the first map.
bool admin_cluster_get_map(struct admin_call *call)
{
    if (!is_in_cluster(call))
        return false;
    const struct cluster_map *map = membership_map(call->admin->membership);
    return map->epoch == 0 || attach(call, cluster_map_encode(map));
}
