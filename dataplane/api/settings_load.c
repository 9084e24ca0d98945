// The command line, and the rules between settings.
#include <getopt.h>
#include <sched.h>

#include "api/setting.h"

#define MAX_OPTIONS 64

enum {
    OPTION_HELP = 'h',
    OPTION_VERSION = 256,
    OPTION_FIRST_SETTING,
};

static void options_build(struct option options[MAX_OPTIONS])
{
    size_t count = 0;
    for (const struct setting *setting; (setting = setting_at(count)) != NULL; count++) {
        CHECK(count + 3 < MAX_OPTIONS);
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

static bool flag_apply(struct settings *settings, int option, const char *word,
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
    struct failure cause;
    return setting_parse(setting, settings, bytes_of_text(optarg ? optarg : "yes"), &cause) ||
           fail_with(failure, "--%s: %s", setting->name, cause.text);
}

static enum settings_outcome flags_apply(struct settings *settings, int argc, char **argv,
                                         FILE *out, struct failure *failure)
{
    struct option options[MAX_OPTIONS];
    options_build(options);
    optind = 0;
    for (int at = 1, option; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         at = optind) {
        if (option == OPTION_VERSION)
            fputs("shrike " SHRIKE_VERSION "\n", out);
        else if (option == OPTION_HELP && optarg != NULL && strcmp(optarg, "markdown") == 0)
            settings_write_markdown(out);
        else if (option == OPTION_HELP)
            settings_write_help(out);
        else if (flag_apply(settings, option, argv[at], failure))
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

static bool check_auth(struct settings *settings, struct failure *failure)
{
    if (settings->password_file[0] != '\0') {
        if (settings->no_auth)
            return fail_with(failure, "--password-file and --no-auth exclude each other; keep one");
        return settings_read_secret(settings->password_file, settings->password, failure);
    }
    bool is_exposed =
        settings->device[0] != '\0' ||
        (settings->listen[0] != '\0' && !endpoint_is_loopback(&settings->listen_endpoint));
    if (is_exposed && !settings->no_auth)
        return fail_with(failure, "other machines could reach this node; add --password-file FILE, "
                                  "or --no-auth to let anyone in");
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

enum settings_outcome settings_load(struct settings *settings, int argc, char **argv, FILE *out,
                                    struct failure *failure)
{
    settings_set_defaults(settings);
    enum settings_outcome outcome = flags_apply(settings, argc, argv, out, failure);
    if (outcome != SETTINGS_READY)
        return outcome;
    if (settings->config[0] != '\0') {
        if (!settings_read_config(settings, settings->config, failure))
            return SETTINGS_INVALID;
        // Again, so that they override the file.
        CHECK(flags_apply(settings, argc, argv, out, failure) == SETTINGS_READY);
    }
    if (settings->cores.count == 0)
        choose_core(&settings->cores);
    settings_derive_limits(settings);
    bool agree = check_network(settings, failure) && check_auth(settings, failure) &&
                 settings_check_cluster(settings, failure);
    return agree ? SETTINGS_READY : SETTINGS_INVALID;
}
