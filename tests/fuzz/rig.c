#include "tests/fuzz/rig.h"

#include <stdio.h>

#include "commands/collection_key.h"
#include "commands/list_key.h"
#include "engine/core.h"
#include "store/zset.h"

#define MOST_TURNS 2000
#define IDLE_TURNS 2

void rig_start(struct rig *rig)
{
    world_start(1, false);
    rig->wire.most_delay_ns = 1;
    rig->wire.watchful_host = RIG_BOXES;
    for (unsigned i = 0; i < RIG_BOXES; i++)
        rig->boxes[i] = (struct box){.wire = &rig->wire, .host = i, .core_count = 2};
    wire_plug(&rig->wire, RIG_BOXES, 1);
    rig->transport = &rig->wire.ports[RIG_BOXES][0].transport;
    chunk_pool_add_pages(&rig->pool, rig->pool_memory, sizeof(rig->pool_memory));
}

void rig_settle(struct rig *rig)
{
    for (unsigned turns = 0, idle = 0; turns < MOST_TURNS && idle < IDLE_TURNS; turns++) {
        bool has_worked = rig->transport->ops->poll(rig->transport, 0);
        rig->transport->ops->flush(rig->transport, 0);
        for (struct box *box = rig->boxes; box < rig->boxes + RIG_BOXES; box++) {
            world_use_clocks(&box->skew);
            for (unsigned i = 0; box->engine != NULL && i < box->core_count; i++)
                has_worked |= engine_step(box->engine, i);
        }
        idle = has_worked ? 0 : idle + 1;
    }
}

static void opened(UNUSED struct stream_handler *handler, UNUSED struct stream *stream)
{
}

static void received(struct stream_handler *handler, UNUSED struct stream *stream,
                     struct bytes bytes)
{
    struct caller *caller = CONTAINER_OF(handler, struct caller, handler);
    while (caller->expects_resp && bytes.length > 0)
        CHECK(reply_read(&caller->reader, &bytes) != REPLY_MALFORMED);
}

static void failed(struct stream_handler *handler, UNUSED struct stream *stream, UNUSED int error)
{
    CONTAINER_OF(handler, struct caller, handler)->stream = NULL;
}

void rig_adopt(struct caller *caller, struct stream *stream)
{
    *caller =
        (struct caller){{.opened = opened, .received = received, .ended = opened, .failed = failed},
                        .stream = stream};
    stream->handler = &caller->handler;
}

void rig_send(struct rig *rig, struct caller *caller, const struct box *box, struct bytes bytes)
{
    if (caller->stream == NULL) {
        union endpoint endpoint = wire_endpoint(box->host);
        rig_adopt(caller, rig->transport->ops->connect(rig->transport, &endpoint, caller));
        caller->stream->out.pool = &rig->pool;
        caller->expects_resp = true;
    }
    if (bytes.length > 0 && byte_queue_append(&caller->stream->out, bytes))
        rig->transport->ops->send(rig->transport, caller->stream);
}

void rig_hang_up(struct rig *rig, struct caller *caller)
{
    if (caller->stream != NULL)
        rig->transport->ops->abort(rig->transport, caller->stream);
    caller->stream = NULL;
}

static void key_check(const struct key *key)
{
    if (key->entry->type == TYPE_LIST) {
        struct rope list = list_of_key(key);
        list_check(&list);
    } else if (key->entry->type != TYPE_STRING) {
        struct collection collection = collection_of_key(key);
        (collection.type == TYPE_ZSET ? zset_check : collection_check)(&collection);
    }
}

static void keyspace_check_values(struct keyspace *keyspace)
{
    uint64_t place = 0;
    do {
        struct entry *entries[INDEX_SEGMENT_SLOTS];
        for (size_t i = index_scan(&keyspace->index, &place, entries); i-- > 0;) {
            struct key key = keyspace_key_of(keyspace, entries[i]);
            key_check(&key);
        }
    } while (place != 0);
}

void box_check(struct box *box)
{
    for (unsigned i = 0; i < box->core_count; i++) {
        struct store *store = box->engine->server.stores[i];
        store_check(store);
        FOR_EACH_TENANT (tenant, &store->occupied)
            keyspace_check_values(&store->keyspaces[tenant]);
    }
}

static void map_add(struct cluster_map *map, const struct box *box)
{
    struct cluster_member *member = &map->members[map->member_count++];
    *member = (struct cluster_member){box->membership->incarnation, wire_endpoint(box->host), ""};
    snprintf(member->name, sizeof(member->name), "box%u", box->host);
}

void map_make(struct cluster_map *map, const struct box *primary, const struct box *replica,
              const struct slot_set *copied)
{
    map->epoch = map->lineage = 1;
    map->member_count = 0;
    map_add(map, primary);
    map_add(map, replica);
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        struct slot_plan *plan = &map->slots[slot];
        *plan = SLOT_PLAN_EMPTY;
        plan->epoch = plan->birth = 1;
        plan->primary = 0;
        plan->replicas[0] = slot_set_has(copied, slot) ? 1 : MEMBER_NONE;
    }
}
