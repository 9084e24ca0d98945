// The config file and the password file.
#include <stdlib.h>

#include "api/config_text.h"
#include "api/setting.h"
#include "api/tenant_fields.h"

#define MAX_SECRET_FILE (64 * KB)

struct config_reader {
    struct configuration *configuration;
    bool seen[SETTINGS_MAX_COUNT];
    struct tenant_spec *tenant;
    bool seen_in_tenant[sizeof(struct tenant_spec)]; // by a field's offset
    unsigned tenant_lines[TENANT_MAX_COUNT];
};

static bool mark_seen(bool *seen, const struct setting *setting, struct failure *failure)
{
    if (*seen)
        return fail_with(failure, "%s is set twice; keep one line", setting->name);
    *seen = true;
    return true;
}

static bool read_setting(struct config_reader *reader, const struct config_line *line,
                         struct failure *failure)
{
    if (line->section[0] != '\0' && strcasecmp(line->section, "shrike") != 0)
        return fail_with(failure, "unknown section [%s]; use [shrike] or [tenant NAME]",
                         line->section);
    const struct setting *setting = setting_find_in_file(line->name, failure);
    if (setting == NULL || !mark_seen(&reader->seen[setting - setting_at(0)], setting, failure))
        return false;
    reader->configuration->lines[setting_index(setting)] = line->number;
    struct failure cause;
    return setting_parse(setting, &reader->configuration->settings, bytes_of_text(line->value),
                         &cause) ||
           fail_with(failure, "%s: %s", setting->name, cause.text);
}

static bool read_line(void *context, const struct config_line *line, struct failure *failure)
{
    struct config_reader *reader = context;
    struct tenant_list *tenants = &reader->configuration->tenants;
    if (line->kind == CONFIG_HEADING && line->tenant != NULL) {
        memset(reader->seen_in_tenant, 0, sizeof(reader->seen_in_tenant));
        reader->tenant_lines[tenants->count] = line->number;
        reader->tenant = tenant_list_add(tenants, line->tenant, failure);
        return reader->tenant != NULL;
    }
    if (line->kind != CONFIG_PAIR)
        return true;
    if (line->tenant == NULL)
        return read_setting(reader, line, failure);
    const struct setting *field = tenant_field_find(line->name, failure);
    return field != NULL && mark_seen(&reader->seen_in_tenant[field->offset], field, failure) &&
           tenant_field_parse(field, reader->tenant, line->value, failure);
}

bool configuration_read_text(struct configuration *configuration, struct bytes text,
                             struct failure *failure)
{
    const char *path = configuration->settings.config;
    struct config_reader reader = {.configuration = configuration};
    if (!config_text_scan(text, path, read_line, &reader, failure))
        return false;
    for (unsigned i = 0; i < configuration->tenants.count; i++) {
        struct failure cause;
        if (!tenant_spec_check(&configuration->tenants.tenants[i], &cause))
            return fail_with(failure, "%s:%u: %s", path, reader.tenant_lines[i], cause.text);
    }
    return true;
}

// Frees the text.
static bool secret_take(struct bytes file, const char *path, char *secret, struct failure *failure)
{
    struct bytes rest = text_trim(text_skip_mark(file));
    struct bytes password = text_take_line(&rest);
    bool is_taken = false;
    if (password.length == 0)
        fail_with(failure, "%s is empty; put the password in it", path);
    else if (rest.length > 0)
        fail_with(failure, "%s has several lines; keep only the password", path);
    else if (password.length > SETTINGS_MAX_PASSWORD)
        fail_with(failure, "the password in %s is over %d bytes long; use a shorter one", path,
                  SETTINGS_MAX_PASSWORD);
    else
        is_taken = snprintf(secret, SETTINGS_MAX_PASSWORD + 1, "%.*s", (int)password.length,
                            password.data) > 0;
    free((char *)file.data);
    return is_taken;
}

bool settings_read_secret(const char *path, char secret[SETTINGS_MAX_PASSWORD + 1],
                          struct failure *failure)
{
    struct bytes text;
    return text_file_read(path, MAX_SECRET_FILE, &text, failure) &&
           secret_take(text, path, secret, failure);
}

bool settings_read_secret_from(FILE *file, const char *name, char secret[SETTINGS_MAX_PASSWORD + 1],
                               struct failure *failure)
{
    struct bytes text;
    return text_stream_read(file, name, MAX_SECRET_FILE, &text, failure) &&
           secret_take(text, name, secret, failure);
}
