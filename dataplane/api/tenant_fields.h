// A tenant's fields as text and as JSON, and the changes that an operator makes to a list of them.
#pragma once

#include <jansson.h>

#include "api/settings.h"
#include "api/tenant.h"

// For a name that came from another box. It may be empty, or `default`.
bool tenant_name_is_sound(struct bytes name);
bool tenant_name_check(const char *name, struct failure *failure);
// For a tenant that came as bytes from another process.
bool tenant_spec_check(const struct tenant_spec *spec, struct failure *failure);

// NULL, with the nearest name in `failure`, if there is no such field.
const struct setting *tenant_field_find(const char *name, struct failure *failure);
bool tenant_field_parse(const struct setting *field, struct tenant_spec *spec, const char *text,
                        struct failure *failure);

// A new tenant with no limits, and as yet no password.
struct tenant_spec *tenant_list_add(struct tenant_list *list, const char *name,
                                    struct failure *failure);

// A change is {"action": "add", "set" or "remove", "name": NAME, "fields": {FIELD: TEXT}}.
// One that fails leaves the list as it was.
bool tenant_list_change(struct tenant_list *list, json_t *change, struct failure *failure);

// The stored form, hashes included: {NAME: {FIELD: TEXT}}. Reading skips fields that it does not
// know, which a later release may have written.
json_t *tenant_list_to_json(const struct tenant_list *list);
bool tenant_list_from_json(struct tenant_list *list, json_t *tenants, struct failure *failure);
