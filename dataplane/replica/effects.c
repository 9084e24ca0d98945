#include "replica/effects.h"

#include "base/region.h"
#include "replica/effect_copy.h"
#include "replica/effect_follow.h"
#include "replica/effect_record.h"
#include "replica/effect_walk.h"

static struct effect_store *observed(const struct store_observer *observer)
{
    return (struct effect_store *)observer;
}

static unsigned on_enter(struct store_observer *observer, struct keyspace *keyspace,
                         struct bytes name)
{
    return census_enter(&observed(observer)->census, keyspace->tenant, name);
}

static void on_leave(struct store_observer *observer, const struct key *key)
{
    struct effect_store *own = observed(observer);
    census_leave(&own->census, key);
    if (follow_wants(own, key) && !own->copy.unfinished.is_moving)
        copy_abandon(own);
}

static void on_drop(struct store_observer *observer, const struct key *key)
{
    record_drop(observed(observer), key);
}

static void on_cut(struct store_observer *observer, size_t first, size_t count)
{
    observed(observer)->cut = (struct index_range){first, count};
}

static void on_reset(struct store_observer *observer, struct keyspace *keyspace)
{
    struct effect_store *own = observed(observer);
    census_reset(&own->census, keyspace->tenant);
    if (own->copy.unfinished.is_open && own->copy.unfinished.tenant == keyspace->tenant)
        copy_abandon(own);
}

static bool is_void(const struct store_observer *observer, const struct keyspace *keyspace,
                    const struct entry *entry)
{
    return census_is_void(&observed(observer)->census, keyspace->tenant, entry);
}

static bool purge(struct store_observer *observer, bool must_pay)
{
    return census_purge(&observed(observer)->census, must_pay);
}

static bool leads(const struct store_observer *observer, const struct entry *entry)
{
    return slot_set_has(&observed(observer)->led, slot_of_key(entry_key(entry)));
}

static size_t count_led(const struct store_observer *observer, const struct keyspace *keyspace)
{
    const struct effect_store *own = observed(observer);
    return census_count(&own->census, keyspace->tenant, &own->led);
}

size_t effects_size(const struct settings *settings)
{
    return region_footprint(sizeof(struct effects) +
                            settings->cores.count * sizeof(struct effect_store));
}

struct effects *effects_create(const struct settings *settings)
{
    struct effects *effects = region_map(effects_size(settings));
    if (effects != NULL)
        effects->size = effects_size(settings);
    return effects;
}

void effects_destroy(struct effects *effects)
{
    if (effects != NULL)
        region_unmap(effects, effects->size);
}

void effects_attach(struct effects *effects, struct engine *engine, struct effect_sink *sink)
{
    struct server *server = effects->server = &engine->server;
    effects->journal = (struct journal){record_run, record_fanned_out, record_open_group,
                                        record_close_group, record_flush};
    server->journal = &effects->journal;
    effect_rules_init(&effects->rules, &server->commands);
    for (unsigned i = 0; i < server->core_count; i++) {
        struct effect_store *own = &effects->stores[i];
        own->observer = (struct store_observer){on_enter, on_leave, on_drop, on_cut,   on_reset,
                                                is_void,  purge,    leads,   count_led};
        own->store = own->census.store = server->stores[i];
        own->store->observer = &own->observer;
        own->census.first_slot = effects_first_slot(i, server->core_count);
        own->census.end_slot = effects_first_slot(i + 1, server->core_count);
        own->session = (struct session){.protocol = 2, .authenticated = true};
        writer_init(&own->writes, server, own->store, sink);
        writer_init(&own->removals, server, own->store, sink);
        writer_init(&own->pieces, server, own->store, sink);
    }
}

void effects_assign(struct effects *effects, unsigned slot, bool is_led, bool is_followed)
{
    struct effect_store *own = effect_store_of(effects, slot);
    slot_set_put(&own->led, slot, is_led);
    slot_set_put(&own->emitting, slot, is_led && is_followed);
    if (!is_led || !is_followed)
        effect_copy_forget(effects, slot);
}

bool effects_drop(struct effects *effects, unsigned slot)
{
    struct effect_store *own = effect_store_of(effects, slot);
    bool is_done = true;
    effect_copy_forget(effects, slot);
    FOR_EACH_TENANT (tenant, &own->store->occupied) {
        if (census_can_empty(&own->census, tenant, slot))
            census_empty(&own->census, tenant, slot);
        else
            is_done = false;
    }
    return is_done;
}
