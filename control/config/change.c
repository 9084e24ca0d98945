#include "control/config/change.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include "api/tenant_fields.h"
#include "control/config/edit.h"
#include "control/config/rewrite.h"

struct job {
    const struct config_change *change;
    struct configuration *result;
};

// A saved value that this machine cannot have would stop the next start.
static bool machine_allows(const struct settings *settings, struct failure *failure)
{
    uint64_t memory = (uint64_t)get_phys_pages() * (uint64_t)getpagesize();
    if (settings->memory > memory)
        return fail_with(failure, "this machine has only %llumb", (unsigned long long)memory >> 20);
    for (unsigned i = 0; i < settings->cores.count; i++) {
        if (settings->cores.cpus[i] >= (unsigned)get_nprocs_conf())
            return fail_with(failure, "this machine has no CPU %u", settings->cores.cpus[i]);
    }
    return true;
}

static bool edit_settings(const struct job *job, struct bytes *text, struct failure *failure)
{
    bool is_seen[SETTINGS_MAX_COUNT] = {0};
    struct settings *trial = memset(&job->result->settings, 0, sizeof(*trial));
    const char *name;
    json_t *value;
    json_object_foreach(job->change->settings, name, value)
    {
        const struct setting *setting = setting_find_in_file(name, failure);
        if (setting == NULL)
            return false;
        if (is_seen[setting_index(setting)] || !(json_is_string(value) || json_is_null(value)))
            return fail_with(failure, "give %s one value", name);
        is_seen[setting_index(setting)] = true;
        const char *written = json_string_value(value);
        struct failure cause;
        if (written != NULL && (!setting_parse(setting, trial, bytes_of_text(written), &cause) ||
                                !machine_allows(trial, &cause)))
            return fail_with(failure, "%s: %s", setting_name(setting), cause.text);
        if (!config_text_set(text, job->change->path, NULL, name, written, failure))
            return false;
    }
    return true;
}

static bool edit_tenant(const struct job *job, struct bytes *text, struct failure *failure)
{
    const char *path = job->change->path;
    json_t *change = job->change->tenant;
    if (!configuration_parse(job->result, path, *text, failure) ||
        !tenant_list_change(&job->result->tenants, change, failure))
        return false;
    const char *action = json_string_value(json_object_get(change, "action"));
    const char *tenant = json_string_value(json_object_get(change, "name"));
    if (strcmp(action, "remove") == 0)
        return config_text_remove_tenant(text, path, tenant, failure);
    if (strcmp(action, "add") == 0)
        config_text_add_tenant(text, tenant);
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(change, "fields"), name, value)
    {
        if (!config_text_set(text, path, tenant, name, json_string_value(value), failure))
            return false;
    }
    return true;
}

static bool edit(void *context, struct bytes *text, struct failure *failure)
{
    const struct job *job = context;
    const struct config_change *change = job->change;
    if (!(change->tenant != NULL ? edit_tenant : edit_settings)(job, text, failure))
        return false;
    struct configuration_source source = {change->argv, text, .is_second_reader = true};
    struct failure cause;
    bool is_valid = change->argv != NULL
                        ? configuration_load(job->result, &source, &cause)
                        : configuration_parse(job->result, change->path, *text, &cause);
    return is_valid || fail_with(failure, "nothing was changed, since the node could not start: %s",
                                 cause.text);
}

bool config_change_save(const struct config_change *change, struct configuration *result,
                        struct failure *failure)
{
    bool adds_hash =
        json_object_get(json_object_get(change->tenant, "fields"), "password-hash") != NULL;
    return config_file_rewrite(change->path, adds_hash, edit, &(struct job){change, result},
                               failure);
}
