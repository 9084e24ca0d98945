// The command line, and the rules between settings.
#include <getopt.h>
#include <sched.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/config_text.h"
#include "api/message.h"
#include "api/setting.h"
#include "base/version.h"

#define MAX_OPTIONS (SETTINGS_MAX_COUNT + 3)

enum {
    OPTION_HELP = 'h',
    OPTION_VERSION = 256,
    OPTION_FIRST_SETTING,
};

static void options_build(struct option options[MAX_OPTIONS])
{
    size_t count = 0;
    for (const struct setting *setting; (setting = setting_at(count)) != NULL; count++) {
        options[count] = (struct option){
            .name = setting->name,
            .has_arg = setting->argument ? required_argument : optional_argument,
            .val = OPTION_FIRST_SETTING + (int)count,
        };
    }
    options[count++] = (struct option){"help", optional_argument, NULL, OPTION_HELP};
    options[count++] = (struct option){"version", no_argument, NULL, OPTION_VERSION};
    options[count] = (struct option){0};
}

static bool flag_apply(struct configuration *configuration, int option, const char *word,
                       struct failure *failure)
{
    if (option == ':')
        return fail_with(failure, "%s needs a value; see shrike --help", word);
    word += strspn(word, "-");
    struct bytes name = {word, strcspn(word, "=")};
    // getopt takes abbreviations, which would let --password SECRET pass for --password-file.
    const struct setting *setting = setting_find(name);
    if (option == '?' || setting == NULL)
        return setting_fail_unknown(name, "--", failure);
    configuration->is_flag[setting_index(setting)] = true;
    struct failure cause;
    return setting_parse(setting, &configuration->settings, bytes_of_text(optarg ? optarg : "yes"),
                         &cause) ||
           fail_with(failure, "--%s: %s", setting->name, cause.text);
}

static enum settings_outcome flags_apply(struct configuration *configuration, char **argv,
                                         FILE *out, struct failure *failure)
{
    struct option options[MAX_OPTIONS];
    options_build(options);
    int argc = 0;
    while (argv[argc] != NULL)
        argc++;
    optind = 0;
    for (int at = 1, option; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         at = optind) {
        if (option == OPTION_VERSION)
            version_print(out, "shrike");
        else if (option == OPTION_HELP && optarg != NULL && strcmp(optarg, "markdown") == 0)
            settings_write_markdown(out);
        else if (option == OPTION_HELP)
            settings_write_help(out);
        else if (flag_apply(configuration, option, argv[at], failure))
            continue;
        else
            return SETTINGS_INVALID;
        return SETTINGS_ANSWERED;
    }
    if (optind < argc) {
        fail_with(failure, "unexpected '%s'; write options as --name value, or --config FILE",
                  argv[optind]);
        return SETTINGS_INVALID;
    }
    return SETTINGS_READY;
}

static bool check_listen(struct settings *settings, struct failure *failure)
{
    if (settings->device[0] != '\0')
        return fail_with(failure, "--device and --listen exclude each other; keep one");
    if (settings->mtu != 0 || settings->udp_allow.count > 0)
        return fail_with(failure, "--%s applies to a DPDK port; drop it or --listen",
                         settings->mtu != 0 ? "mtu" : "udp-allow");
    struct failure cause;
    if (!endpoint_parse(settings->listen, (uint16_t)settings->port, &settings->listen_endpoint,
                        &cause))
        return fail_with(failure, "--listen: %s", cause.text);
    settings->port = endpoint_port(&settings->listen_endpoint);
    return true;
}

static bool check_network(struct settings *settings, struct failure *failure)
{
    bool has_device = settings->device[0] != '\0';
    bool has_address = settings->address.address.s_addr != 0;
    bool has_gateway = settings->gateway.s_addr != 0;
    if (!has_device && (has_address || has_gateway || settings->vlan != 0))
        return fail_with(failure, "--address, --gateway and --vlan describe a port; add --device");
    if (settings->listen[0] != '\0')
        return check_listen(settings, failure);
    if (settings->port == 0)
        return fail_with(failure, "--port 0 works with --listen only; use 1 to 65535");
    if (has_device && !has_address)
        return fail_with(failure,
                         "--device needs an address; add one, as in --address 10.0.0.5/24");
    if (has_gateway && (!subnet_contains(settings->address, settings->gateway) ||
                        settings->gateway.s_addr == settings->address.address.s_addr))
        return fail_with(failure, "--gateway must be another host in the subnet of --address");
    return true;
}

// False for a pipe, and for a name that means another file in each process.
static bool can_be_read_again(const char *path)
{
    struct stat status;
    return strncmp(path, "/dev/fd/", 8) != 0 && strncmp(path, "/proc/self/", 11) != 0 &&
           strcmp(path, "/dev/stdin") != 0 &&
           (stat(path, &status) != 0 || !S_ISFIFO(status.st_mode));
}

static bool check_auth(struct configuration *configuration, bool is_second_reader,
                       struct failure *failure)
{
    struct settings *settings = &configuration->settings;
    if (configuration->tenants.count > 0 && settings_in_cluster(settings))
        return fail_with(failure, "with --etcd, tenants are kept in the cluster; remove the "
                                  "[tenant] sections, and add them with shrikectl tenant");
    if (settings->password_file[0] != '\0') {
        if (settings->no_auth)
            return fail_with(failure, "--password-file and --no-auth exclude each other; keep one");
        struct failure cause;
        return (is_second_reader && !can_be_read_again(settings->password_file)) ||
               settings_read_secret(settings->password_file, settings->password, &cause) ||
               fail_with(failure, "--password-file: %s", cause.text);
    }
    if (settings_are_exposed(settings) && !settings->no_auth && configuration->tenants.count == 0)
        return fail_with(failure,
                         "other machines could reach this node by --%s; add --password-file FILE, "
                         "a tenant, or --no-auth to let anyone in",
                         settings->device[0] != '\0' ? "device" : "listen");
    return true;
}

static void choose_core(struct core_list *cores)
{
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    *cores = (struct core_list){.count = 1};
    while (!CPU_ISSET(cores->cpus[0], &allowed))
        cores->cpus[0]++;
}

static void configuration_reset(struct configuration *configuration)
{
    memset(configuration, 0, sizeof(*configuration));
    settings_set_defaults(&configuration->settings);
}

enum settings_outcome configuration_read_flags(struct configuration *configuration, char **argv,
                                               FILE *out, struct failure *failure)
{
    configuration_reset(configuration);
    return flags_apply(configuration, argv, out, failure);
}

bool configuration_parse(struct configuration *configuration, const char *path, struct bytes text,
                         struct failure *failure)
{
    configuration_reset(configuration);
    snprintf(configuration->settings.config, SETTINGS_MAX_VALUE, "%s", path);
    return configuration_read_text(configuration, text, failure);
}

static bool file_apply(struct configuration *configuration,
                       const struct configuration_source *source, struct failure *failure)
{
    char path[SETTINGS_MAX_VALUE];
    memcpy(path, configuration->settings.config, sizeof(path));
    if (source->text != NULL)
        return configuration_parse(configuration, path, *source->text, failure);
    if (path[0] == '\0' || (source->is_second_reader && !can_be_read_again(path)))
        return configuration_parse(configuration, path, BYTES(""), failure);
    struct bytes text;
    if (!text_file_read(path, CONFIG_MAX_SIZE, &text, failure))
        return false;
    bool is_parsed = configuration_parse(configuration, path, text, failure);
    free((char *)text.data);
    return is_parsed;
}

// A broken rule names its settings as flags. Points at the first of them that the file has set.
static bool fail_at_line(const struct configuration *configuration, const char *cause,
                         struct failure *failure)
{
    for (const char *at = cause; (at = strstr(at, "--")) != NULL;) {
        at += 2;
        const struct setting *setting =
            setting_find((struct bytes){at, strspn(at, "abcdefghijklmnopqrstuvwxyz-")});
        size_t index = setting != NULL ? setting_index(setting) : 0;
        if (configuration->lines[index] != 0 && !configuration->is_flag[index])
            return fail_with(failure, "%s:%u: %s", configuration->settings.config,
                             configuration->lines[index], cause);
    }
    return fail_with(failure, "%s", cause);
}

bool configuration_load(struct configuration *configuration,
                        const struct configuration_source *source, struct failure *failure)
{
    struct settings *settings = &configuration->settings;
    // First for the file's name, and then to override the file.
    if (configuration_read_flags(configuration, source->argv, stdout, failure) != SETTINGS_READY ||
        !file_apply(configuration, source, failure))
        return false;
    configuration->file_settings = *settings;
    CHECK(flags_apply(configuration, source->argv, stdout, failure) == SETTINGS_READY);
    if (settings->cores.count == 0)
        choose_core(&settings->cores);
    settings_derive_limits(settings);
    struct failure cause;
    return (check_network(settings, &cause) &&
            check_auth(configuration, source->is_second_reader, &cause) &&
            settings_check_http(settings, &cause) && settings_check_cluster(settings, &cause)) ||
           fail_at_line(configuration, cause.text, failure);
}

enum settings_outcome configuration_start(struct configuration *configuration, char **argv,
                                          FILE *out, struct failure *failure)
{
    enum settings_outcome outcome = configuration_read_flags(configuration, argv, out, failure);
    if (outcome == SETTINGS_READY &&
        !configuration_load(configuration, &(struct configuration_source){.argv = argv}, failure))
        return SETTINGS_INVALID;
    return outcome;
}

enum settings_outcome settings_load(struct settings *settings, int argc, char **argv, FILE *out,
                                    struct failure *failure)
{
    char **words = calloc((size_t)argc + 1, sizeof(*words));
    CHECK(words != NULL);
    struct configuration configuration;
    memcpy(words, argv, (size_t)argc * sizeof(*words));
    enum settings_outcome outcome = configuration_start(&configuration, words, out, failure);
    *settings = configuration.settings;
    free(words);
    return outcome;
}

json_t *setting_to_json(const struct setting *setting, const struct settings *settings)
{
    char text[SETTINGS_MAX_VALUE];
    setting_format(setting, settings, text);
    return json_safe_text(bytes_of_text(text));
}

static void describe_secret(json_t *given, const char *name, const char *path, const char *secret)
{
    if (path[0] == '\0' || !can_be_read_again(path))
        return;
    unsigned char digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof(digest), (const unsigned char *)secret, strlen(secret), NULL,
                       0);
    json_object_set_new(given, name,
                        json_safe_text((struct bytes){(char *)digest, sizeof(digest)}));
}

json_t *configuration_describe(const struct configuration *configuration)
{
    const struct settings *settings = &configuration->settings;
    json_t *given = json_object();
    for (size_t i = 0; setting_at(i) != NULL; i++) {
        if (configuration->is_flag[i] || configuration->lines[i] != 0)
            json_object_set_new(given, setting_at(i)->name,
                                setting_to_json(setting_at(i), settings));
    }
    describe_secret(given, "password-file", settings->password_file, settings->password);
    describe_secret(given, "http-token-file", settings->http_token_file, settings->http_token);
    describe_secret(given, "cluster-secret-file", settings->cluster_secret_file,
                    settings->cluster_secret);
    return given;
}
