// A tenant's new password. It never comes from the command line, which other users can see.
#pragma once

#include "api/settings.h"
#include "api/tenant.h"

struct password {
    char text[SETTINGS_MAX_PASSWORD + 1];
    bool is_generated;
};

void password_generate(struct password *password);
// "-" is standard input.
bool password_read(struct password *password, const char *path, struct failure *failure);
// Asks twice on the terminal. An empty answer generates one.
bool password_prompt(struct password *password, struct failure *failure);
bool password_hash(const struct password *password, char hash[TENANT_HASH_SIZE],
                   struct failure *failure);
