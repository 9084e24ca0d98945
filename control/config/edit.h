// Edits a config file's text, and leaves every other byte as the user saved it.
//
// `text` is from malloc, and each edit replaces it. `path` is for messages.
#pragma once

#include "api/config_text.h"

// Sets a line of the tenant's section, or with no tenant a setting. With no value, removes it.
bool config_text_set(struct bytes *text, const char *path, const char *tenant, const char *name,
                     const char *value, struct failure *failure);
void config_text_add_tenant(struct bytes *text, const char *tenant);
bool config_text_remove_tenant(struct bytes *text, const char *path, const char *tenant,
                               struct failure *failure);
