// The values that only cluster settings take, and the rules between those settings.
#include "api/setting.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:[]"
#define MIN_SECRET 16
#define ETCD_PORT ":2379"

bool cluster_name_is_valid(const char *name)
{
    size_t length = strlen(name);
    return length > 0 && length <= CLUSTER_MAX_NAME && strspn(name, NAME_CHARACTERS) == length;
}

static bool label_parse(UNUSED const struct setting *setting, void *field, const char *text,
                        struct failure *failure)
{
    if (!cluster_name_is_valid(text))
        return fail_with(failure,
                         "'%s' is not a name; use 1 to %d letters, digits, '.', '_' or '-'", text,
                         CLUSTER_MAX_NAME);
    snprintf(field, CLUSTER_MAX_NAME + 1, "%s", text);
    return true;
}

static void label_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    snprintf(text, SETTINGS_MAX_VALUE, "%s", (const char *)field);
}

static bool role_parse(UNUSED const struct setting *setting, void *field, const char *text,
                       struct failure *failure)
{
    bool is_proxy = strcasecmp(text, "proxy") == 0;
    if (!is_proxy && strcasecmp(text, "node") != 0)
        return fail_with(failure, "'%s' is not a role; use node or proxy", text);
    *(enum role *)field = is_proxy ? ROLE_PROXY : ROLE_NODE;
    return true;
}

static void role_format(const struct setting *setting, const void *field, char *text)
{
    label_format(setting, *(const enum role *)field == ROLE_PROXY ? "proxy" : "node", text);
}

// Reads [SCHEME://]HOST[:PORT][/]. The scheme, if absent, waits for the TLS settings.
static bool url_parse(const char *item, char url[SETTINGS_MAX_URL], struct failure *failure)
{
    const char *scheme = strncasecmp(item, "https://", 8) == 0  ? "https://"
                         : strncasecmp(item, "http://", 7) == 0 ? "http://"
                                                                : "";
    const char *host = item + strlen(scheme);
    if (strchr(host, '@') != NULL)
        return fail_with(failure,
                         "a URL takes no credentials; use etcd-user and etcd-password-file");
    size_t length = strspn(host, NAME_CHARACTERS);
    if (length == 0 || length > SETTINGS_MAX_URL - sizeof("https://" ETCD_PORT) ||
        (host[length] != '\0' && strcmp(host + length, "/") != 0))
        return fail_with(failure, "'%s' is not an endpoint; write it as http://10.0.0.1:2379",
                         item);
    const char *colon = memrchr(host, ':', length);
    bool has_port = colon != NULL && host[length - 1] != ']';
    snprintf(url, SETTINGS_MAX_URL, "%s%.*s%s", scheme, (int)length, host,
             has_port ? "" : ETCD_PORT);
    return true;
}

static bool urls_parse(UNUSED const struct setting *setting, void *field, const char *text,
                       struct failure *failure)
{
    struct url_list list = {0};
    char item[SETTINGS_MAX_VALUE];
    while (setting_list_next(&text, item)) {
        if (list.count == SETTINGS_MAX_URLS)
            return fail_with(failure, "list %d endpoints at most", SETTINGS_MAX_URLS);
        if (!url_parse(item, list.urls[list.count++], failure))
            return false;
    }
    *(struct url_list *)field = list;
    return true;
}

static void urls_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    const struct url_list *list = field;
    for (unsigned i = 0; i < list->count; i++)
        setting_list_append(text, "%s", list->urls[i]);
}

const struct setting_type setting_label = {label_parse, label_format};
const struct setting_type setting_role = {role_parse, role_format};
const struct setting_type setting_urls = {urls_parse, urls_format};

static bool check_etcd(struct settings *settings, struct failure *failure)
{
    if ((settings->etcd_cert_file[0] != '\0') != (settings->etcd_key_file[0] != '\0'))
        return fail_with(failure, "--etcd-cert-file and --etcd-key-file go together; set both");
    if ((settings->etcd_user[0] != '\0') != (settings->etcd_password_file[0] != '\0'))
        return fail_with(failure, "--etcd-user and --etcd-password-file go together; set both");
    bool wants_tls = settings->etcd_ca_file[0] != '\0' || settings->etcd_cert_file[0] != '\0';
    for (unsigned i = 0; i < settings->etcd.count; i++) {
        char *url = settings->etcd.urls[i];
        if (wants_tls && strncmp(url, "http://", 7) == 0)
            return fail_with(failure, "--etcd: %s would not use the TLS files; write https://",
                             url);
        if (strstr(url, "://") == NULL) {
            const char *scheme = wants_tls ? "https://" : "http://";
            memmove(url + strlen(scheme), url, strlen(url) + 1);
            memcpy(url, scheme, strlen(scheme)); // NOLINT(bugprone-not-null-terminated-result)
        }
    }
    return true;
}

bool settings_check_cluster(struct settings *settings, struct failure *failure)
{
    const char *secret_file = settings->cluster_secret_file;
    if (!settings_in_cluster(settings)) {
        if (settings->role == ROLE_PROXY || secret_file[0] != '\0')
            return fail_with(failure, "%s is for a cluster; add --etcd URLS",
                             secret_file[0] != '\0' ? "--cluster-secret-file" : "--role proxy");
        return true;
    }
    if (secret_file[0] == '\0')
        return fail_with(failure, "a cluster needs --cluster-secret-file, the same on every box; "
                                  "make one with: head -c 32 /dev/urandom | base64 > FILE");
    if (!settings_read_secret(secret_file, settings->cluster_secret, failure))
        return false;
    if (strlen(settings->cluster_secret) < MIN_SECRET)
        return fail_with(failure, "the secret in %s is under %d bytes long; use a longer one",
                         secret_file, MIN_SECRET);
    if (settings->role == ROLE_NODE && settings->listen[0] != '\0' &&
        endpoint_is_any(&settings->listen_endpoint))
        return fail_with(failure, "a cluster's node tells other boxes its address; "
                                  "give --listen the one that they can reach");
    if (settings->udp_allow.count > 0)
        return fail_with(failure, "--udp-allow is for a lone node; a cluster is served over TCP");
    if (settings->capacity == 0)
        settings->capacity = settings->memory;
    return check_etcd(settings, failure);
}
