// Every setting of a node. One table declares them, for the flags, the file, CONFIG and the docs.
#pragma once

#include "base/bytes.h"
#include "base/failure.h"

#define SETTINGS_MAX_CORES 64
#define SETTINGS_MAX_PASSWORD 512
#define SETTINGS_MAX_VALUE 1024

struct core_list {
    unsigned count;
    unsigned cpus[SETTINGS_MAX_CORES]; // a CPU may repeat: its workers then share it
};

struct settings {
    struct core_list cores;
    uint64_t memory;
    uint64_t port;
    uint64_t max_clients;
    uint64_t max_request; // bytes
    bool busy_poll;
    char password[SETTINGS_MAX_PASSWORD + 1]; // from --password-file; empty for none

    // CONFIG SET changes these while cores read them.
    _Atomic bool evict;
    _Atomic int64_t timeout;                 // seconds before an idle client is closed; 0 for never
    _Atomic int64_t slowlog_log_slower_than; // microseconds; negative for off
    _Atomic int64_t slowlog_max_len;
};

struct setting;

// For CONFIG GET. NULL past the last setting.
const struct setting *setting_at(size_t index);
const struct setting *setting_find(struct bytes name);
const char *setting_name(const struct setting *setting);
// Whether it may change while the node runs.
bool setting_is_live(const struct setting *setting);
// Never shows a secret.
void setting_format(const struct setting *setting, const struct settings *settings,
                    char text[SETTINGS_MAX_VALUE]);
// Changes nothing if it fails.
bool setting_parse(const struct setting *setting, struct settings *settings, struct bytes text,
                   struct failure *failure);
