#include "api/tenant_fields.h"

#include <sodium.h>

#include "api/setting.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define FIELD(member) offsetof(struct tenant_spec, member)
#define LEAST_QUOTA (64 * KB)

static bool hash_is_usable(const char *hash)
{
    return strnlen(hash, TENANT_HASH_SIZE) < TENANT_HASH_SIZE &&
           crypto_pwhash_str_needs_rehash(hash, TENANT_HASH_PASSES, TENANT_HASH_MEMORY) == 0;
}

// The message never quotes the text, which may be a password.
static bool hash_parse(UNUSED const struct setting *setting, void *field, const char *text,
                       struct failure *failure)
{
    if (!hash_is_usable(text))
        return fail_with(failure, "this is not a hash that shrikectl tenant wrote");
    snprintf(field, TENANT_HASH_SIZE, "%s", text);
    return true;
}

static bool is_unlimited(const char *text)
{
    return strcasecmp(text, "none") == 0 || strcasecmp(text, "unlimited") == 0;
}

static bool limit_parse(const struct setting *setting, void *field, const char *text,
                        struct failure *failure)
{
    return setting_number.parse(setting, field, is_unlimited(text) ? "0" : text, failure);
}

static bool quota_parse(UNUSED const struct setting *setting, void *field, const char *text,
                        struct failure *failure)
{
    uint64_t size = 0;
    if (!is_unlimited(text) && !size_parse(text, &size, failure))
        return false;
    if ((size != 0 && size < LEAST_QUOTA) || size > GB << 20)
        return fail_with(failure, "'%s' is out of range; use 64kb to 1024tb, or 0 for no limit",
                         text);
    *(uint64_t *)field = size;
    return true;
}

static void hash_format(const struct setting *setting, const void *field, char *text)
{
    setting_text.format(setting, field, text);
}

static void limit_format(const struct setting *setting, const void *field, char *text)
{
    setting_number.format(setting, field, text);
}

static const struct setting_type hash_type = {hash_parse, hash_format};
static const struct setting_type limit_type = {limit_parse, limit_format};
static const struct setting_type quota_type = {quota_parse, limit_format};

static const struct setting fields[] = {
    {"memory", &quota_type, .offset = FIELD(memory)},
    {"rate", &limit_type, FIELD(rate), .most = 1000000000},
    {"connections", &limit_type, FIELD(connections), .most = 1 << 22},
    {"read-only", &setting_switch, .offset = FIELD(read_only)},
    {"password-hash", &hash_type, .offset = FIELD(password_hash)},
    {"generation", &setting_number, FIELD(generation), .most = INT64_MAX},
};

bool tenant_name_is_sound(struct bytes name)
{
    for (size_t i = 0; i < name.length; i++) {
        if (name.data[i] == '\0' || strchr(NAME_CHARACTERS, name.data[i]) == NULL)
            return false;
    }
    return name.length <= TENANT_MAX_NAME;
}

bool tenant_name_check(const char *name, struct failure *failure)
{
    if (name[0] == '\0' || !tenant_name_is_sound(bytes_of_text(name)))
        return fail_with(failure,
                         "'%.80s' is not a tenant's name; use 1 to %d letters, digits, '.', '_' or "
                         "'-'",
                         name, TENANT_MAX_NAME);
    return strcasecmp(name, "default") != 0 ||
           fail_with(failure, "'default' is the operator's user, with no limits and the password "
                              "of password-file; choose another name");
}

bool tenant_spec_check(const struct tenant_spec *spec, struct failure *failure)
{
    if (memchr(spec->name, '\0', sizeof(spec->name)) == NULL ||
        *(const uint8_t *)&spec->read_only > 1)
        return fail_with(failure, "a tenant is malformed");
    return tenant_name_check(spec->name, failure) &&
           (hash_is_usable(spec->password_hash) ||
            fail_with(failure, "tenant %s has no password-hash; add tenants with shrikectl tenant",
                      spec->name));
}

const struct setting *tenant_field_find(const char *name, struct failure *failure)
{
    const struct setting *field = setting_find_written(fields, COUNT_OF(fields), name);
    if (field != NULL)
        return field;
    const char *nearest = setting_nearest(fields, COUNT_OF(fields), bytes_of_text(name));
    if (strcasecmp(name, "password") == 0)
        fail_with(failure, "passwords are kept only as hashes; set one with shrikectl tenant");
    else if (setting_find_in_file(name, failure) != NULL)
        fail_with(failure, "%s is the node's setting; put it above the first [tenant]", name);
    else if (nearest != NULL)
        fail_with(failure, "a tenant has no '%.64s'; did you mean %s?", name, nearest);
    else
        fail_with(failure,
                  "a tenant has no '%.64s'; it has memory, rate, connections and read-only", name);
    return NULL;
}

bool tenant_field_parse(const struct setting *field, struct tenant_spec *spec, const char *text,
                        struct failure *failure)
{
    struct failure cause;
    return field->type->parse(field, (char *)spec + field->offset, text, &cause) ||
           fail_with(failure, "%s: %s", field->name, cause.text);
}

static struct tenant_spec *tenant_list_find(struct tenant_list *list, const char *name)
{
    for (unsigned i = 0; i < list->count; i++) {
        if (strcmp(list->tenants[i].name, name) == 0)
            return &list->tenants[i];
    }
    return NULL;
}

struct tenant_spec *tenant_list_add(struct tenant_list *list, const char *name,
                                    struct failure *failure)
{
    if (!tenant_name_check(name, failure))
        return NULL;
    if (tenant_list_find(list, name) != NULL) {
        fail_with(failure, "there is a tenant %s already", name);
        return NULL;
    }
    if (list->count == COUNT_OF(list->tenants)) {
        fail_with(failure, "there may be %zu tenants at most", COUNT_OF(list->tenants));
        return NULL;
    }
    struct tenant_spec *spec = memset(&list->tenants[list->count++], 0, sizeof(*spec));
    snprintf(spec->name, sizeof(spec->name), "%s", name);
    return spec;
}

static const char *text_of(const json_t *string)
{
    return json_is_string(string) ? json_string_value(string) : "";
}

static bool fields_read(struct tenant_spec *spec, json_t *texts, bool skips_unknown,
                        struct failure *failure)
{
    const char *name;
    json_t *text;
    json_object_foreach(texts, name, text)
    {
        const struct setting *field = tenant_field_find(name, failure);
        if (field == NULL ? !skips_unknown
                          : !tenant_field_parse(field, spec, text_of(text), failure))
            return false;
    }
    return tenant_spec_check(spec, failure);
}

bool tenant_list_change(struct tenant_list *list, json_t *change, struct failure *failure)
{
    const char *action = text_of(json_object_get(change, "action"));
    const char *name = text_of(json_object_get(change, "name"));
    bool is_new = strcmp(action, "add") == 0;
    if (!is_new && strcmp(action, "set") != 0 && strcmp(action, "remove") != 0)
        return fail_with(failure, "a tenant can be added, set or removed");
    if (!tenant_name_check(name, failure))
        return false;
    struct tenant_spec *spec =
        is_new ? tenant_list_add(list, name, failure) : tenant_list_find(list, name);
    if (spec == NULL)
        return is_new ? false : fail_with(failure, "there is no tenant %s", name);
    if (strcmp(action, "remove") == 0) {
        list->count--;
        memmove(spec, spec + 1, (size_t)(list->tenants + list->count - spec) * sizeof(*spec));
        return true;
    }
    struct tenant_spec changed = *spec;
    if (!fields_read(&changed, json_object_get(change, "fields"), false, failure)) {
        list->count -= is_new;
        return false;
    }
    *spec = changed;
    return true;
}

json_t *tenant_list_to_json(const struct tenant_list *list)
{
    json_t *tenants = json_object();
    for (const struct tenant_spec *spec = list->tenants; spec < list->tenants + list->count;
         spec++) {
        json_t *texts = json_object();
        for (const struct setting *field = fields; field < fields + COUNT_OF(fields); field++) {
            char text[SETTINGS_MAX_VALUE];
            field->type->format(field, (const char *)spec + field->offset, text);
            json_object_set_new(texts, field->name, json_string(text));
        }
        json_object_set_new(tenants, spec->name, texts);
    }
    return tenants;
}

bool tenant_list_from_json(struct tenant_list *list, json_t *tenants, struct failure *failure)
{
    if (!json_is_object(tenants))
        return fail_with(failure, "the tenants are not a JSON object");
    list->count = 0;
    const char *name;
    json_t *texts;
    json_object_foreach(tenants, name, texts)
    {
        struct tenant_spec *spec = tenant_list_add(list, name, failure);
        if (spec == NULL || !fields_read(spec, texts, true, failure))
            return false;
    }
    return true;
}
