// The table of settings.
#include "api/settings.h"

#include <ctype.h>
#include <sys/param.h>

#include "api/setting.h"

#define FIELD(member) offsetof(struct settings, member)
#define MEMORY_RANGE .least = 16 * MB, .most = 16384 * GB
#define MAX_NAME 32

static const struct setting table[] = {
    {"config", &setting_text, FIELD(config), "FILE",
     .help = "Read settings from this INI file. Flags override it."},
    {"device", &setting_text, FIELD(device), "DEVICE", .derived = "the private link",
     .help = "Serve on this DPDK port: a PCI address or a vdev string, with any driver arguments."},
    {"address", &setting_host, FIELD(address), "CIDR",
     .help = "The device's IPv4 address and prefix length, such as 10.0.0.5/24."},
    {"gateway", &setting_gateway, FIELD(gateway), "IP",
     .help = "The router for clients outside the device's subnet."},
    {"vlan", &setting_number, FIELD(vlan), "ID", .initial = "0", .most = 4094,
     .help = "The device's 802.1Q tag; 0 for none."},
    {"mtu", &setting_number, FIELD(mtu), "BYTES", .least = 576, .most = 9000,
     .derived = "1500 on a device", .help = "The largest IP packet on the DPDK port."},
    {"listen", &setting_text, FIELD(listen), "HOST:PORT",
     .help = "Serve on kernel sockets, without DPDK or privileges. Port 0 picks a free one."},
    {"port", &setting_number, FIELD(port), "PORT", .initial = "6379", .most = UINT16_MAX,
     .help = "The port that clients connect to, unless listen names one."},
    {"udp-allow", &setting_subnets, FIELD(udp_allow), "SUBNETS",
     .help = "Answer RESP over UDP on the DPDK port, to these source subnets only."},
    {"password-file", &setting_text, FIELD(password_file), "FILE",
     .help = "Clients must AUTH with the password in this file."},
    {"no-auth", &setting_switch, FIELD(no_auth), .initial = "no",
     .help = "Serve other machines without a password."},
    {"cores", &setting_cores, FIELD(cores), "CPUS", .derived = "the first allowed CPU",
     .help = "Run one worker on each of these CPUs, such as 0,1 or 2-5."},
    {"busy-poll", &setting_switch, FIELD(busy_poll), .initial = "no",
     .help = "Never sleep when idle, for the lowest latency."},
    {"memory", &setting_size, FIELD(memory), "SIZE", .initial = "1gb", MEMORY_RANGE,
     .help = "The bound on the whole process's resident memory, huge pages included."},
    {"maxmemory-policy", &setting_policy, FIELD(evict), "POLICY", .initial = "allkeys-lru",
     .live = true,
     .help = "When memory is full, allkeys-lru evicts keys and noeviction refuses writes."},
    {"maxclients", &setting_number, FIELD(max_clients), "COUNT", .least = 1, .most = 1 << 22,
     .derived = "one for each 32kb of memory, 131072 at most",
     .help = "The most connections that may be open at once."},
    {"max-request", &setting_size, FIELD(max_request), "SIZE", .least = MB, .most = GB,
     .derived = "memory / 16, within 4mb to 64mb, plus 64kb",
     .help = "The largest request, with all of its arguments. On a cluster's node, the default is "
             "also no more than about a tenth of a core's store."},
    {"timeout", &setting_live_number, FIELD(timeout), "SECONDS", .initial = "0", .most = INT32_MAX,
     .live = true, .help = "Close a client that has been idle this long; 0 for never."},
    {"slowlog-log-slower-than", &setting_live_number, FIELD(slowlog_log_slower_than), "MICROS",
     .initial = "10000", .least = -1, .most = INT64_MAX, .live = true,
     .help = "SLOWLOG records commands that take this many microseconds; -1 for none."},
    {"slowlog-max-len", &setting_live_number, FIELD(slowlog_max_len), "COUNT", .initial = "128",
     .most = SETTINGS_MAX_SLOWLOG, .live = true, .help = "The most entries that SLOWLOG keeps."},
    {"verbose", &setting_switch, FIELD(verbose), .initial = "no",
     .help = "Show DPDK's own log, to find out why a port does not start."},
    {"runtime-dir", &setting_text, FIELD(runtime_dir), "FOLDER",
     .derived = "/run/shrike/ADDRESS:PORT for root",
     .help = "The folder for this node's control sockets."},
    {"http", &setting_text, FIELD(http), "HOST:PORT", .derived = "127.0.0.1:9479, or a free port",
     .help = "Where the control daemon serves its page, API and metrics; off for nowhere."},
    {"http-token-file", &setting_text, FIELD(http_token_file), "FILE",
     .help = "HTTP requests must carry the token in this file. Needed off loopback."},

    {"role", &setting_role, FIELD(role), "ROLE", .initial = "node",
     .help = "A node holds keys. A proxy holds none, and routes clients to a cluster's nodes."},
    {"etcd", &setting_urls, FIELD(etcd), "URLS",
     .help = "Join the cluster that these etcd endpoints keep, such as http://10.0.0.1:2379."},
    {"etcd-ca-file", &setting_text, FIELD(etcd_ca_file), "FILE", .derived = "the system's",
     .help = "The authority that etcd's TLS certificate must come from."},
    {"etcd-cert-file", &setting_text, FIELD(etcd_cert_file), "FILE",
     .help = "The TLS certificate to show to etcd."},
    {"etcd-key-file", &setting_text, FIELD(etcd_key_file), "FILE",
     .help = "The private key of that certificate."},
    {"etcd-user", &setting_text, FIELD(etcd_user), "NAME", .help = "Log in to etcd as this user."},
    {"etcd-password-file", &setting_text, FIELD(etcd_password_file), "FILE",
     .help = "The file with that user's password."},
    {"etcd-compaction", &setting_switch, FIELD(etcd_compaction), .initial = "yes",
     .help =
         "While this box leads, it discards etcd's old history, if etcd has only Shrike's keys."},
    {"cluster", &setting_label, FIELD(cluster), "NAME", .initial = "main",
     .help = "The cluster's name. Clusters with different names can share an etcd."},
    {"cluster-secret-file", &setting_text, FIELD(cluster_secret_file), "FILE",
     .help = "The secret with which a cluster's boxes know each other: 16 bytes or more."},
    {"name", &setting_label, FIELD(name), "NAME", .derived = "its address and port",
     .help = "This box's name in the cluster."},
    {"domain", &setting_label, FIELD(domain), "NAME", .derived = "the host's name",
     .help = "This node's failure domain, such as its rack. A slot's copies go to different ones."},
    {"capacity", &setting_size, FIELD(capacity), "SIZE", MEMORY_RANGE, .derived = "memory",
     .help = "Nodes get slots in proportion to this."},
    {"copies", &setting_number, FIELD(copies), "COUNT", .initial = "2", .least = 1,
     .most = CLUSTER_MAX_COPIES,
     .help = "Copies of each slot in a new cluster. Later, shrikectl cluster copies changes it."},
    {"copy-rate", &setting_live_size, FIELD(copy_rate), "SIZE", .initial = "64mb",
     .most = 1024 * GB, .live = true,
     .help = "How much a node sends each second to repair and move slots; 0 for no limit."},
    {"proxy-timeout", &setting_live_number, FIELD(proxy_timeout), "MILLIS", .initial = "10000",
     .least = 10, .most = 3600000, .live = true,
     .help = "A proxy fails a request that no node has answered in this many milliseconds."},

    {"maxmemory", &setting_size, FIELD(memory), "SIZE", MEMORY_RANGE},
    {"save", &setting_constant, .argument = "", .initial = ""},
    {"appendonly", &setting_constant, .argument = "", .initial = "no"},
    {"databases", &setting_constant, .argument = "", .initial = "1"},
};

_Static_assert(COUNT_OF(table) <= SETTINGS_MAX_COUNT, "raise SETTINGS_MAX_COUNT");

const struct setting *setting_at(size_t index)
{
    return index < COUNT_OF(table) ? &table[index] : NULL;
}

const struct setting *setting_find(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (bytes_are_word(name, table[i].name))
            return &table[i];
    }
    return NULL;
}

const struct setting *setting_find_written(const struct setting *rows, size_t count,
                                           const char *written)
{
    char name[MAX_NAME + 1];
    snprintf(name, sizeof(name), "%s", written);
    for (char *c = name; (c = strchr(c, '_')) != NULL;)
        *c = '-';
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(name, rows[i].name) == 0)
            return &rows[i];
    }
    return NULL;
}

const struct setting *setting_find_in_file(const char *written, struct failure *failure)
{
    const struct setting *setting = setting_find_written(table, COUNT_OF(table), written);
    if (setting == NULL)
        setting_fail_unknown(bytes_of_text(written), "", failure);
    else if (strcmp(setting->name, "config") == 0)
        fail_with(failure, "a config file cannot name another");
    else
        return setting;
    return NULL;
}

size_t setting_index(const struct setting *setting)
{
    const struct setting *first = setting->type == &setting_constant ? setting : table;
    while (first->offset != setting->offset || first->type != setting->type)
        first++;
    return (size_t)(first - table);
}

bool setting_is_documented(const struct setting *setting)
{
    return setting->help != NULL;
}

const char *setting_name(const struct setting *setting)
{
    return setting->name;
}

bool setting_is_live(const struct setting *setting)
{
    return setting->live;
}

void setting_format(const struct setting *setting, const struct settings *settings,
                    char text[SETTINGS_MAX_VALUE])
{
    text[0] = '\0';
    setting->type->format(setting, (const char *)settings + setting->offset, text);
}

bool setting_parse(const struct setting *setting, struct settings *settings, struct bytes text,
                   struct failure *failure)
{
    if (text.length >= SETTINGS_MAX_VALUE)
        return fail_with(failure, "the value is over %d bytes long", SETTINGS_MAX_VALUE - 1);
    if (memchr(text.data, '\0', text.length) != NULL)
        return fail_with(failure, "the value holds a zero byte");
    char value[SETTINGS_MAX_VALUE];
    memcpy(value, text.data, text.length);
    value[text.length] = '\0';
    return setting->type->parse(setting, (char *)settings + setting->offset, value, failure);
}

void settings_set_defaults(struct settings *settings)
{
    memset(settings, 0, sizeof(*settings));
    struct failure failure;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (table[i].initial != NULL)
            CHECK(setting_parse(&table[i], settings, bytes_of_text(table[i].initial), &failure));
    }
}

uint64_t settings_default_max_request(const struct settings *settings)
{
    uint64_t size = MIN(MAX(settings->memory / 16, 4 * MB), 64 * MB);
    if (settings_in_cluster(settings) && settings->role == ROLE_NODE) {
        // A replicated write needs its room in one store, which is about this large.
        int64_t store =
            ((int64_t)settings->memory - (int64_t)(64 * MB)) / (int64_t)settings->cores.count -
            (int64_t)(16 * MB);
        size = MIN(size, (uint64_t)MAX(store / 10, (int64_t)MB) / MB * MB);
    }
    return size + 64 * KB;
}

void settings_derive_limits(struct settings *settings)
{
    if (settings->max_request == 0)
        settings->max_request = settings_default_max_request(settings);
    if (settings->max_clients == 0)
        settings->max_clients = MIN(settings->memory / (32 * KB), 131072);
}

void settings_init(struct settings *settings, uint64_t memory)
{
    settings_set_defaults(settings);
    settings->cores.count = 1;
    settings->memory = memory;
    settings_derive_limits(settings);
}

// The number of characters to add, remove or change. `known` is shorter than MAX_NAME.
static size_t edit_distance(struct bytes typed, const char *known)
{
    size_t length = strlen(known);
    size_t row[MAX_NAME];
    for (size_t k = 0; k <= length; k++)
        row[k] = k;
    for (size_t t = 0; t < typed.length; t++) {
        size_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            size_t changed = diagonal + (tolower((unsigned char)typed.data[t]) != known[k - 1]);
            diagonal = row[k];
            row[k] = MIN(changed, MIN(row[k], row[k - 1]) + 1);
        }
    }
    return row[length];
}

const char *setting_nearest(const struct setting *rows, size_t count, struct bytes name)
{
    const char *nearest = NULL;
    size_t best = name.length / 3 + 2;
    for (size_t i = 0; i < count; i++) {
        bool is_start = name.length >= 3 && strncasecmp(rows[i].name, name.data, name.length) == 0;
        size_t distance = is_start ? 1 : edit_distance(name, rows[i].name);
        if (distance < best) {
            best = distance;
            nearest = rows[i].name;
        }
    }
    return nearest;
}

bool setting_fail_unknown(struct bytes name, const char *dashes, struct failure *failure)
{
    const char *nearest = setting_nearest(table, COUNT_OF(table), name);
    int shown = (int)MIN(name.length, 64);
    if (nearest == NULL)
        return fail_with(failure, "unknown setting '%s%.*s'; shrike --help lists them", dashes,
                         shown, name.data);
    return fail_with(failure, "unknown setting '%s%.*s'; did you mean %s%s?", dashes, shown,
                     name.data, dashes, nearest);
}

size_t settings_links_per_core(const struct settings *settings)
{
    if (!settings_in_cluster(settings))
        return 0;
    return MIN(MAX(settings->memory / settings->cores.count / (256 * KB), 256), 8192);
}
