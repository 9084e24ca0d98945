#include "tests/sim/cluster/box.h"

#include <stdio.h>

#include "commands/list_key.h"
#include "engine/handover.h"

#define MOST_TURNS_PER_STEP 4

void box_start(struct box *box)
{
    struct settings *settings = &box->settings;
    settings_init(settings, 64 << 20);
    settings->cores =
        (struct core_list){.count = box->core_count > 0 ? box->core_count : 1U + world_one_in(3)};
    settings->role = box->is_proxy ? ROLE_PROXY : ROLE_NODE;
    settings->max_clients = 64;
    settings->max_request = 1 << 20;
    settings->etcd.count = !box->is_alone;
    settings->copy_rate = world_one_in(2) ? 0 : 8 << 20;
    snprintf(settings->cluster_secret, sizeof(settings->cluster_secret), "a simulated secret");
    box->frozen_until_ns = 0;
    box->skew = (struct skew){world_between_ms(1000, 100000000),
                              (int64_t)world_between_ms(0, 10000) - 5 * (int64_t)NS_PER_SECOND,
                              (int)world_below(19) - 9};
    world_use_clocks(&box->skew);

    wire_plug(box->wire, box->host, settings->cores.count);
    struct transport *transports[WIRE_MAX_CORES];
    for (unsigned i = 0; i < settings->cores.count; i++)
        transports[i] = &box->wire->ports[box->host][i].transport;
    struct failure failure;
    box->membership = membership_create(settings);
    box->engine = engine_create(settings, engine_minimum_budget(settings), transports, &failure);
    CHECK(box->membership != NULL && box->engine != NULL);
    if (box->is_proxy) {
        CHECK((box->proxy = proxy_create(settings, box->membership, &failure)) != NULL);
        proxy_attach(box->proxy, box->engine);
    } else if (!box->is_alone) {
        CHECK((box->replica = replica_create(settings, box->membership)) != NULL);
        replica_attach(box->replica, box->engine);
    }
    for (unsigned i = 0; i < settings->cores.count; i++)
        engine_begin(box->engine, i);
}

void box_crash(struct box *box, bool resets)
{
    for (unsigned i = 0; i < box->settings.cores.count; i++)
        store_check(box->engine->server.stores[i]);
    wire_sever(box->wire, box->host, resets);
    // Nobody hears this, and it leaves only the buffers that have leaked.
    for (unsigned i = 0; i < box->settings.cores.count; i++)
        engine_end(box->engine, i);
    wire_unplug(box->wire, box->host);
    engine_destroy(box->engine);
    if (box->is_proxy)
        proxy_destroy(box->proxy);
    else
        replica_destroy(box->replica);
    membership_destroy(box->membership);
    box->engine = NULL;
}

void box_step(struct box *box)
{
    world_use_clocks(&box->skew);
    unsigned count = box->settings.cores.count;
    unsigned first = world_below(count);
    for (unsigned i = 0; i < count; i++) {
        for (unsigned turns = 1 + world_below(MOST_TURNS_PER_STEP);
             turns > 0 && engine_step(box->engine, (first + i) % count); turns--)
            continue;
    }
}

static void step_while_waiting(void *box)
{
    box_step(box);
}

void map_copy(struct cluster_map *to, const struct cluster_map *from)
{
    memcpy(to, from, (const char *)&from->members[from->member_count] - (const char *)from);
}

void box_take_map(struct box *box, const struct cluster_map *map)
{
    world_use_clocks(&box->skew);
    world_on_sleep(step_while_waiting, box);
    map_copy(membership_draft(box->membership), map);
    membership_publish(box->membership, box->engine);
}

struct node_report *box_report(struct box *box)
{
    static struct cluster_report report;
    world_use_clocks(&box->skew);
    replica_report(box->replica, &report);
    return node_report_create(&report, membership_map(box->membership));
}

// Leaves no trace, so that it cannot change a run.
static struct key peek(const struct box *box, struct bytes name)
{
    struct key key = server_key(&box->engine->server, TENANT_DEFAULT, name);
    key.entry = index_find(&key.keyspace->index, key.hash, key.name);
    if (key.entry != NULL && keyspace_is_void(key.keyspace, key.entry))
        key.entry = NULL;
    return key;
}

size_t box_list_length(const struct box *box, struct bytes name)
{
    struct key key = peek(box, name);
    if (key.entry == NULL || entry_expiry(key.entry) == EXPIRY_UNFINISHED)
        return 0;
    struct rope list = list_of_key(&key);
    return list_length(&list);
}

void box_evict(struct box *box, struct bytes name)
{
    world_use_clocks(&box->skew);
    unsigned owner = server_core_of(&box->engine->server, name);
    struct core *core = box->engine->cores[owner];
    stores_hold(core, core_home(core));
    struct key key = peek(box, name);
    if (key.entry != NULL)
        key_drop(&key);
    stores_release(core);
}
