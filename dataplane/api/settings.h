// Every setting of a node. One table declares them, for the flags, the file, CONFIG and the docs.
#pragma once

#include <stdio.h>

#include "api/address.h"
#include "api/cluster_map.h"
#include "base/bytes.h"
#include "base/failure.h"

#define SETTINGS_MAX_COUNT 96
#define SETTINGS_MAX_CORES 64
#define SETTINGS_MAX_SUBNETS 16
#define SETTINGS_MAX_PASSWORD 512
#define SETTINGS_MAX_VALUE 1024
#define SETTINGS_HTTP_PORT 9479
#define SETTINGS_MAX_SLOWLOG 1024
#define SETTINGS_MAX_URLS 7
#define SETTINGS_MAX_URL 144

enum role {
    ROLE_NODE,
    ROLE_PROXY,
};

struct url_list {
    unsigned count;
    char urls[SETTINGS_MAX_URLS][SETTINGS_MAX_URL]; // SCHEME://HOST:PORT
};

struct core_list {
    unsigned count;
    unsigned cpus[SETTINGS_MAX_CORES]; // a CPU may repeat: its workers then share it
};

struct subnet_list {
    unsigned count;
    struct subnet subnets[SETTINGS_MAX_SUBNETS];
};

// Text is empty, and addresses are zero, where the user gave none.
struct settings {
    char config[SETTINGS_MAX_VALUE];
    char device[SETTINGS_MAX_VALUE];
    struct subnet address;
    struct in_addr gateway;
    uint64_t vlan;
    uint64_t mtu;
    char listen[SETTINGS_MAX_VALUE];
    union endpoint listen_endpoint; // from `listen` and `port`
    struct subnet_list udp_allow;   // RESP over UDP is on if it lists any
    char password_file[SETTINGS_MAX_VALUE];
    bool no_auth;
    bool verbose;
    char runtime_dir[SETTINGS_MAX_VALUE];
    char http[SETTINGS_MAX_VALUE];
    union endpoint http_endpoint; // from `http`
    char http_token_file[SETTINGS_MAX_VALUE];
    char http_token[SETTINGS_MAX_PASSWORD + 1]; // from that file; empty for none

    struct core_list cores;
    uint64_t memory;
    uint64_t port;
    uint64_t max_clients;
    uint64_t max_request; // bytes
    bool busy_poll;
    char password[SETTINGS_MAX_PASSWORD + 1]; // from --password-file; empty for none

    enum role role;
    struct url_list etcd;
    char etcd_ca_file[SETTINGS_MAX_VALUE];
    char etcd_cert_file[SETTINGS_MAX_VALUE];
    char etcd_key_file[SETTINGS_MAX_VALUE];
    char etcd_user[SETTINGS_MAX_VALUE];
    char etcd_password_file[SETTINGS_MAX_VALUE];
    bool etcd_compaction;
    char cluster[CLUSTER_MAX_NAME + 1];
    char cluster_secret_file[SETTINGS_MAX_VALUE];
    char cluster_secret[SETTINGS_MAX_PASSWORD + 1]; // from --cluster-secret-file
    char name[CLUSTER_MAX_NAME + 1];
    char domain[CLUSTER_MAX_NAME + 1];
    uint64_t capacity;
    uint64_t copies;

    // CONFIG SET changes these while cores read them.
    _Atomic bool evict;
    _Atomic int64_t timeout;                 // seconds before an idle client is closed; 0 for never
    _Atomic int64_t slowlog_log_slower_than; // microseconds; negative for off
    _Atomic int64_t slowlog_max_len;
    _Atomic int64_t copy_rate;     // bytes a second; 0 for no limit
    _Atomic int64_t proxy_timeout; // milliseconds
};

static inline bool settings_in_cluster(const struct settings *settings)
{
    return settings->etcd.count > 0;
}

uint64_t settings_default_max_request(const struct settings *settings);

// Whether other machines could reach the node.
static inline bool settings_are_exposed(const struct settings *settings)
{
    return settings->device[0] != '\0' ||
           (settings->listen[0] != '\0' && !endpoint_is_loopback(&settings->listen_endpoint));
}

// How many connections to other boxes a core may open.
size_t settings_links_per_core(const struct settings *settings);

static inline bool settings_has_http(const struct settings *settings)
{
    return strcasecmp(settings->http, "off") != 0;
}

struct setting;

// For CONFIG GET. NULL past the last setting.
const struct setting *setting_at(size_t index);
const struct setting *setting_find(struct bytes name);
// As a config file may spell it. NULL, with the nearest name in `failure`, if a file cannot set it.
const struct setting *setting_find_in_file(const char *written, struct failure *failure);
// Its place in the table, or that of the setting for which it is another name.
size_t setting_index(const struct setting *setting);
// False for a name that is only there for Redis's tools.
bool setting_is_documented(const struct setting *setting);
const char *setting_name(const struct setting *setting);
// Whether it may change while the node runs.
bool setting_is_live(const struct setting *setting);
// Never shows a secret.
void setting_format(const struct setting *setting, const struct settings *settings,
                    char text[SETTINGS_MAX_VALUE]);
// Changes nothing if it fails.
bool setting_parse(const struct setting *setting, struct settings *settings, struct bytes text,
                   struct failure *failure);

// Every default, with the limits that follow from `memory`.
void settings_init(struct settings *settings, uint64_t memory);

enum settings_outcome {
    SETTINGS_READY,
    SETTINGS_ANSWERED, // --help or --version was printed to `out`
    SETTINGS_INVALID,
};

// As configuration_start, for a program that has no use for tenants.
enum settings_outcome settings_load(struct settings *settings, int argc, char **argv, FILE *out,
                                    struct failure *failure);

void settings_write_help(FILE *out);
// The table in docs/configuration.md.
void settings_write_markdown(FILE *out);

// Reads a file that holds one line.
bool settings_read_secret(const char *path, char secret[SETTINGS_MAX_PASSWORD + 1],
                          struct failure *failure);
bool settings_read_secret_from(FILE *file, const char *name, char secret[SETTINGS_MAX_PASSWORD + 1],
                               struct failure *failure);
// For the name of a cluster, a box or a failure domain.
bool cluster_name_is_valid(const char *name);
// Reads 4096, 512mb, 1.5GB or "1 gb". Units are powers of 1,024.
bool size_parse(const char *text, uint64_t *size, struct failure *failure);
