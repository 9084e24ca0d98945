// The running node's settings and tenants. Only this thread changes the table of tenants, so it
// reads it with no lock.
#include "admin/ops.h"
#include "api/configuration.h"
#include "api/tenant_fields.h"
#include "engine/core.h"
#include "engine/tenancy.h"

static bool settings_take(struct settings *settings, json_t *texts, struct failure *failure)
{
    const char *name;
    json_t *text;
    json_object_foreach(texts, name, text)
    {
        const struct setting *setting = setting_find(bytes_of_text(name));
        if (setting == NULL || !setting_is_live(setting) || !json_is_string(text))
            return fail_with(failure, "%.64s cannot change while the node runs", name);
        if (!setting_parse(setting, settings, bytes_of_text(json_string_value(text)), failure))
            return false;
    }
    return true;
}

static bool tenants_check(struct bytes bytes, struct failure *failure)
{
    const struct tenant_list *list = (const struct tenant_list *)bytes.data;
    if (bytes.length != sizeof(*list) || list->count > COUNT_OF(list->tenants))
        return fail_with(failure, "the list of tenants is not this release's; restart the node");
    for (unsigned i = 0; i < list->count; i++) {
        if (!tenant_spec_check(&list->tenants[i], failure))
            return false;
        for (unsigned earlier = 0; earlier < i; earlier++) {
            if (strcmp(list->tenants[earlier].name, list->tenants[i].name) == 0)
                return fail_with(failure, "tenant %s is listed twice", list->tenants[i].name);
        }
    }
    return true;
}

// The names of the running tenants that would lose their keys to this list.
static json_t *tenants_lost(const struct tenant_table *table, const struct tenant_list *list)
{
    bool is_kept[TENANT_MAX_COUNT] = {0};
    for (unsigned i = 0; i < list->count; i++) {
        unsigned number = tenant_find(table, bytes_of_text(list->tenants[i].name));
        if (number != TENANT_NONE)
            is_kept[number] = table->all[number].spec.generation == list->tenants[i].generation;
    }
    json_t *names = json_array();
    for (unsigned i = 0; i < table->count; i++) {
        if (!is_kept[table->by_name[i]])
            json_array_append_new(names, json_string(table->all[table->by_name[i]].spec.name));
    }
    return names;
}

// With a struct tenant_list attached, it also says who is not in it.
bool admin_config_get(struct admin_call *call)
{
    struct bytes tenants = call->request.attachment;
    if (tenants.length > 0) {
        if (!tenants_check(tenants, &call->failure))
            return false;
        json_object_set_new(call->reply, "removed_tenants",
                            tenants_lost(&call->admin->engine->server.tenants,
                                         (const struct tenant_list *)tenants.data));
    }
    json_t *running = json_object();
    for (size_t i = 0; setting_at(i) != NULL; i++)
        json_object_set_new(running, setting_name(setting_at(i)),
                            setting_to_json(setting_at(i), call->admin->settings));
    json_object_set_new(call->reply, "running", running);
    json_object_set(call->reply, "started", call->admin->started);
    return true;
}

// Takes live `settings`, and a struct tenant_list if one is attached: all of it, or none. The reply
// is that of config.get just before.
bool admin_config_apply(struct admin_call *call)
{
    json_t *texts = json_object_get(call->request.body, "settings");
    struct settings trial;
    if (!settings_take(&trial, texts, &call->failure) || !admin_config_get(call))
        return false;
    CHECK(settings_take(call->admin->settings, texts, &call->failure));
    if (call->request.attachment.length > 0)
        engine_apply_tenants(call->admin->engine,
                             (const struct tenant_list *)call->request.attachment.data);
    return true;
}

// Makes the tenant `name` what the attached struct tenant_list says, and leaves the others alone.
bool admin_tenant_apply(struct admin_call *call)
{
    if (!tenants_check(call->request.attachment, &call->failure))
        return false;
    const struct tenant_list *given = (const struct tenant_list *)call->request.attachment.data;
    const struct tenant_table *table = &call->admin->engine->server.tenants;
    const char *name = message_text(&call->request, "name");
    struct tenant_list list;
    list.count = 0;
    for (unsigned i = 0; i < table->count; i++) {
        const struct tenant_spec *running = &table->all[table->by_name[i]].spec;
        if (strcmp(running->name, name) != 0)
            list.tenants[list.count++] = *running;
    }
    for (unsigned i = 0; i < given->count; i++) {
        if (strcmp(given->tenants[i].name, name) != 0)
            continue;
        struct tenant_spec *spec = tenant_list_add(&list, name, &call->failure);
        if (spec == NULL)
            return false;
        *spec = given->tenants[i];
    }
    bool was_open = table->is_default_open;
    engine_apply_tenants(call->admin->engine, &list);
    if (was_open && !table->is_default_open)
        json_object_set_new(call->reply, "closed_default", json_true());
    return true;
}

static json_t *tenant_describe(const struct tenant_spec *spec, struct tenant_usage usage)
{
    return json_pack(
        "{s:s, s:b, s:{s:I, s:I, s:I}, s:{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}}",
        "name", spec->name, "read_only", spec->read_only, "limits", "memory", spec->memory, "rate",
        spec->rate, "connections", spec->connections, "usage", "memory", usage.memory, "keys",
        usage.keys, "connections", usage.connections, "hits", usage.hits, "misses", usage.misses,
        "expired", usage.expired, "evicted", usage.evicted, "throttled", usage.throttled, "refused",
        usage.refused, "logins", usage.logins, "refused_logins", usage.refused_logins);
}

// The attachment is a JSON array, in the order of the names: as one tree it would be too large.
bool admin_tenants_get(struct admin_call *call)
{
    const size_t room_for_one = 640;
    const struct server *server = &call->admin->engine->server;
    const struct tenant_table *table = &server->tenants;
    char *text = admin_attach(call, (table->count + 1) * room_for_one);
    if (text == NULL)
        return false;
    char *at = stpcpy(text, "[");
    for (unsigned i = 0; i < table->count; i++) {
        unsigned number = table->by_name[i];
        json_t *tenant = tenant_describe(&table->all[number].spec, tenant_usage(server, number));
        at = stpcpy(at, i > 0 ? "," : "");
        at += json_dumpb(tenant, at, room_for_one - 1, JSON_COMPACT);
        json_decref(tenant);
    }
    call->attachment_size = (size_t)(stpcpy(at, "]") - text);
    return true;
}
