// A node's settings and tenants, from its flags and its file.
#pragma once

#include <jansson.h>

#include "api/settings.h"
#include "api/tenant.h"

struct configuration {
    struct settings settings;
    struct settings file_settings; // before the flags override them
    struct tenant_list tenants;
    // By a setting's index. Two names for one setting both count under the first.
    bool is_flag[SETTINGS_MAX_COUNT];
    unsigned lines[SETTINGS_MAX_COUNT]; // in the file, or 0
};

struct configuration_source {
    char **argv;              // the flags, after a program's name
    const struct bytes *text; // in place of the file's, unless NULL
    bool is_second_reader;    // leaves alone a pipe that the dataplane has read
};

// Applies the defaults and the flags only, and answers --help and --version on `out`.
enum settings_outcome configuration_read_flags(struct configuration *configuration, char **argv,
                                               FILE *out, struct failure *failure);
// Applies the defaults, then the file, then the flags, and checks that they agree.
bool configuration_load(struct configuration *configuration,
                        const struct configuration_source *source, struct failure *failure);
// Both of those, for a dataplane that starts.
enum settings_outcome configuration_start(struct configuration *configuration, char **argv,
                                          FILE *out, struct failure *failure);
// Reads a file's text alone, and checks no rule between settings.
bool configuration_parse(struct configuration *configuration, const char *path, struct bytes text,
                         struct failure *failure);

// A setting's value, as safe text.
json_t *setting_to_json(const struct setting *setting, const struct settings *settings);
// The text of each setting that was given, and a digest of each secret. Two configurations need
// a restart between them where these differ.
json_t *configuration_describe(const struct configuration *configuration);
