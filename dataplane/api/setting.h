// How a setting is declared. Private to this folder.
#pragma once

#include "api/configuration.h"

#define KB (UINT64_C(1) << 10)
#define MB (UINT64_C(1) << 20)
#define GB (UINT64_C(1) << 30)

struct setting_type {
    // Writes `field` only if it succeeds.
    bool (*parse)(const struct setting *setting, void *field, const char *text,
                  struct failure *failure);
    void (*format)(const struct setting *setting, const void *field, char *text);
};

struct setting {
    const char *name;
    const struct setting_type *type;
    size_t offset;        // in struct settings
    const char *argument; // its name in --help; NULL for a switch
    const char *initial;  // the default, as a user would write it; NULL for none
    const char *derived;  // in place of `initial`, words for a default that others decide
    const char *help;     // NULL for a name that is only there for Redis's tools
    int64_t least;
    int64_t most;
    bool live;
};

extern const struct setting_type setting_text, setting_switch, setting_number, setting_size,
    setting_live_number, setting_policy, setting_cores, setting_host, setting_gateway,
    setting_subnets, setting_constant, setting_live_size, setting_label, setting_role, setting_urls;

// Copies the list's next item and steps past it. False at the end.
bool setting_list_next(const char **list, char item[SETTINGS_MAX_VALUE]);
void setting_list_append(char *text, const char *format, ...) PRINTF_LIKE(2);

void settings_set_defaults(struct settings *settings);
// Fills in the limits that the user left to `memory`.
void settings_derive_limits(struct settings *settings);
// Fails with the name that is nearest to the unknown one. `dashes` goes before both.
bool setting_fail_unknown(struct bytes name, const char *dashes, struct failure *failure);

// In any letter case, and with _ for -.
const struct setting *setting_find_written(const struct setting *rows, size_t count,
                                           const char *written);
// NULL if no name is near.
const char *setting_nearest(const struct setting *rows, size_t count, struct bytes name);

// Adds a file's settings and tenants.
bool configuration_read_text(struct configuration *configuration, struct bytes text,
                             struct failure *failure);
bool settings_check_cluster(struct settings *settings, struct failure *failure);
bool settings_check_http(struct settings *settings, struct failure *failure);
