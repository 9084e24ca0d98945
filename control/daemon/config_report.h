// How the saved settings stand against those that the dataplane runs with.
#pragma once

#include <jansson.h>

#include "api/configuration.h"

enum config_report_kind {
    REPORT_GET,    // every setting
    REPORT_CHECK,  // those that differ
    REPORT_RELOAD, // those that differed
    REPORT_SET,    // those that were named
};

// The live settings to give the dataplane: those that `named` has, or all if that is NULL.
json_t *config_live_settings(const struct configuration *saved, json_t *named);

// {NAME: {value, source, and where there is something to say: saved, effect, note}}.
// `dataplane` is its reply to config.get or config.apply. `saved` is NULL if the file is wrong.
json_t *config_report(enum config_report_kind kind, const struct configuration *saved,
                      json_t *dataplane, json_t *named);
