// What the daemon gives to, and learns from, a box in a cluster.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "admin/ops.h"
#include "api/cluster_encoding.h"
#include "api/json_field.h"
#include "drivers/driver.h"
#include "engine/core.h"
#include "engine/tenancy.h"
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

// The stores are not held: the daemon wants only rough figures.
static void add_memory(json_t *reply, const struct server *server)
{
    uint64_t used = 0;
    uint64_t room = 0;
    for (unsigned core = 0; core < server->core_count; core++) {
        const struct arena *arena = &server->stores[core]->arena;
        used += FIELD_PEEK(arena->used_bytes);
        room += arena_capacity(arena);
    }
    json_object_set_new(reply, "used", json_integer((json_int_t)used));
    json_object_set_new(reply, "room", json_integer((json_int_t)room));
}

// A tenant's memory quota is for one copy of its keys, in the whole cluster. A node that is joining
// or leaving gets half of the mean share at least: a few slots say little about their keys' size.
static void share_quotas(struct admin *admin, const struct cluster_map *map)
{
    const struct server *server = &admin->engine->server;
    uint16_t self = cluster_map_find(map, admin->membership->incarnation);
    unsigned held = 0;
    unsigned copies = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        uint16_t holders[PLAN_MAX_MEMBERS];
        copies += slot_plan_holders(&map->slots[slot], holders);
        held += slot_plan_gives_keys(&map->slots[slot], self);
    }
    for (unsigned core = 0; core < server->core_count; core++)
        held += counter_read(&server->cores[core].lingering_slots);
    if (map->member_count > 0)
        engine_set_quota_share(admin->engine, MAX(held, copies / map->member_count / 2));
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
    json_object_set_new(call->reply, "serial", json_integer(admin->membership->shared_serial));
    add_memory(call->reply, &admin->engine->server);
    if (admin->fill_report == NULL)
        return true;

    share_quotas(admin, map); // some slots may have stopped lingering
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
    if (draft->epoch > map->epoch) {
        membership_publish(membership, call->admin->engine);
        if (call->admin->fill_report != NULL)
            share_quotas(call->admin, draft);
    }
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

// The dataplane only keeps the attachment, for a daemon that finds that etcd has lost it.
bool admin_cluster_set_shared(struct admin_call *call)
{
    if (!is_in_cluster(call))
        return false;
    struct membership *membership = call->admin->membership;
    struct bytes shared = call->request.attachment;
    if (shared.length == 0 || shared.length > sizeof(membership->shared))
        return fail_with(&call->failure, "the cluster's shared record is empty or too large");
    memcpy(membership->shared, shared.data, shared.length);
    membership->shared_length = shared.length;
    membership->shared_serial = field_integer(call->request.body, "serial");
    return true;
}

bool admin_cluster_get_shared(struct admin_call *call)
{
    if (!is_in_cluster(call))
        return false;
    const struct membership *membership = call->admin->membership;
    void *to = admin_attach(call, membership->shared_length);
    if (to != NULL)
        memcpy(to, membership->shared, membership->shared_length);
    return to != NULL;
}
