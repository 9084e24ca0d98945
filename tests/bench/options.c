#include "tests/bench/options.h"

#include <getopt.h>
#include <math.h>
#include <netinet/ether.h>
#include <sched.h>

#include "api/tenant.h"
#include "tests/bench/allocate.h"
#include "tests/bench/responder.h"

#include "base/version.h"

#define FIRST_FLAG 256
#define DEFAULT_SECONDS 10
#define DEFAULT_FRAMES 100000
#define DEFAULT_MTU 1500
#define A_DAY 86400

enum flag_type {
    SWITCH,
    TEXT,
    COUNT,
    REAL,
    TEMPLATE,
    SHARED, // read by shrike's own table of settings
};

struct flag {
    const char *name;
    const char *argument;
    enum flag_type type;
    size_t offset;
    const char *help;
    const char *initial;
    double least;
    double most;
    const char *heading; // of the part of --help that starts here
};

#define AT(member) offsetof(struct options, member)

// clang-format off
static const struct flag flags[] = {
    {"server", "HOST:PORT", TEXT, AT(server), "where to send the load", .heading = "Load"},
    {"connections", "N", COUNT, AT(plan.connections), "connections", "64", 1, 1000000, NULL},
    {"pipeline", "N", COUNT, AT(plan.pipeline), "most requests in flight on each", "1", 1, 65536, NULL},
    {"rate", "N", REAL, AT(plan.rate), "open loop, at N requests a second", .least = 0.1, .most = 1e9},
    {"seconds", "S", REAL, AT(plan.seconds), "stop after this time (10, without --requests)", .least = 0.001, .most = A_DAY},
    {"requests", "N", COUNT, AT(plan.requests), "stop after this many", .least = 1, .most = 1e12},
    {"warmup", "S", REAL, AT(plan.warmup_seconds), "first run this long unmeasured", .most = A_DAY},
    {"timeout", "S", REAL, AT(plan.timeout_seconds), "give up on a silent server", "10", 0.1, A_DAY, NULL},
    {"udp", NULL, SWITCH, AT(plan.udp), .help = "send datagrams; needs --device"},
    {"no-check", NULL, SWITCH, AT(plan.skip_checks), .help = "accept any reply but an error"},
    {"no-spin", NULL, SWITCH, AT(plan.sleeps), .help = "sleep between requests, to share a CPU"},
    {"json", NULL, SWITCH, AT(json), .help = "print the result as JSON"},
    {"quiet", NULL, SWITCH, AT(quiet), .help = "show no progress"},

    {"workload", "NAME", TEXT, AT(preset.name), "one of those below (timeline)", .heading = "Workload"},
    {"command", "TEMPLATE", TEMPLATE, AT(spec.commands), .help = "send this; repeat the flag for a mix"},
    {"load", "TEMPLATE", TEMPLATE, AT(spec.loads), .help = "preload each key with this; may repeat"},
    {"preload", NULL, SWITCH, AT(preload), .help = "first write every key, over TCP"},
    {"preload-only", NULL, SWITCH, AT(preload_only), .help = "write every key and stop"},
    {"keys", "N", COUNT, AT(spec.keys), "how many keys", .least = 1, .most = NUMBER_LIMIT},
    {"zipf", "ALPHA", REAL, AT(spec.zipf), "skew of the keys; 0 is uniform", .most = 10},
    {"length", "N", COUNT, AT(spec.length), "items in each key", .least = 1, .most = NUMBER_LIMIT},
    {"value-size", "BYTES", COUNT, AT(preset.value_size), "for get and set", "32", NUMBER_WIDTH, 32 << 20, NULL},
    {"fanout", "N", COUNT, AT(preset.fanout), "keys in each LFANOUT", "4000", 1, 1000000, NULL},
    {"right", NULL, SWITCH, AT(preset.push_right), .help = "push on the right, as with RPUSHX"},
    {"records", NULL, SWITCH, AT(preset.records), .help = "push 20-byte records in place of IDs"},
    {"gap-ms", "MS", COUNT, AT(spec.gap_ms), "mean time between a key's IDs", "100000", 1, 365e3 * A_DAY, NULL},
    {"late", "PERCENT", COUNT, AT(spec.late_percent), "IDs that come out of order", .most = 100},
    {"clock-ms", "MS", COUNT, AT(spec.clock_ms), "go on from an earlier run's clock_ms", .least = CLOCK_FIRST_MS, .most = CLOCK_END_MS - 1},
    {"seed", "N", COUNT, AT(spec.seed), "for all that is random", "1", 0, 1e15, NULL},

    {"device", "DEVICE", SHARED, .help = "use this DPDK port, not kernel sockets", .heading = "Network, as for shrike"},
    {"address", "CIDR", SHARED, .help = "the device's address"},
    {"gateway", "IP", SHARED, .help = "the device's router"},
    {"vlan", "ID", SHARED, .help = "the 802.1Q tag"},
    {"mtu", "BYTES", SHARED, .help = "the largest IP packet"},
    {"cores", "CPU", SHARED, .help = "run on this CPU (a client takes the last)"},
    {"verbose", NULL, SHARED, .help = "show DPDK's log"},
    {"password-file", "FILE", SHARED, .help = "AUTH with this password"},
    {"user", "NAME", TEXT, AT(plan.user), .help = "AUTH as this tenant"},

    {"respond", NULL, SWITCH, AT(respond), "serve canned replies, by default on the private link", .heading = "Responder"},
    {"reply-size", "BYTES", COUNT, AT(reply_size), "reply with a string of this size, not +OK", .most = RESPONDER_MAX_REPLY},
    {"listen", "HOST:PORT", SHARED, .help = "serve on kernel sockets"},
    {"port", "PORT", SHARED, .help = "serve on this port"},
    {"udp-allow", "SUBNETS", SHARED, .help = "answer datagrams from these subnets"},

    {"write-pcap", "FILE", TEXT, AT(pcap.path), "write UDP frames to a file and send nothing", .heading = "Capture file"},
    {"source", "IP", TEXT, AT(source), .help = "the frames' source address"},
    {"tag", "ID", COUNT, AT(pcap.vlan), "the frames' 802.1Q tag", .most = 4094},
    {"source-mac", "MAC", TEXT, AT(source_mac), "where replies will go", .initial = "02:00:00:00:00:01"},
    {"server-mac", "MAC", TEXT, AT(server_mac), .help = "the server's port, or the router"},
};
// clang-format on

static void print_help(void)
{
    puts("shrike-gen, a load generator for Shrike, Redis and Valkey.\n\n"
         "Usage:\n"
         "  shrike-gen --server HOST:PORT [--workload NAME] [--preload] ...\n"
         "  shrike-gen --respond ...\n"
         "  shrike-gen --write-pcap FILE --server IP:PORT --server-mac MAC --source IP ...");
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (flag->heading != NULL)
            printf("\n%s:\n", flag->heading);
        int width = printf("  --%s %s", flag->name, flag->argument ? flag->argument : "");
        printf("%*s%s", 25 - width, "", flag->help);
        if (flag->initial != NULL)
            printf(" (%s)", flag->initial);
        putchar('\n');
    }
    puts("\nWorkloads:");
    presets_describe(stdout);
    puts("\nA template, as docs/benchmarking.md describes:\n"
         "  '90% LPUSHX t:<key> <id> => :1.. ; LTRIM t:<key> 0 799'");
}

static bool parse_number(const struct flag *flag, const char *text, void *field,
                         struct failure *failure)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end != '\0' || !(value >= flag->least && value <= flag->most) ||
        (flag->type == COUNT && value != floor(value)))
        return fail_with(failure, "--%s takes a %snumber from %.15g to %.15g, not \"%s\"",
                         flag->name, flag->type == COUNT ? "whole " : "", flag->least, flag->most,
                         text);
    if (flag->type == COUNT)
        *(uint64_t *)field = (uint64_t)value;
    else
        *(double *)field = value;
    return true;
}

static bool flag_apply(const struct flag *flag, const char *text, struct options *options,
                       struct failure *failure)
{
    void *field = (char *)options + flag->offset;
    if (flag->type == SWITCH) {
        *(bool *)field = true;
    } else if (flag->type == TEXT) {
        *(const char **)field = text;
    } else if (flag->type == TEMPLATE) {
        struct source_list *list = field;
        if (list->count == WORKLOAD_MAX_PATTERNS)
            return fail_with(failure, "--%s may be given %d times at most", flag->name,
                             WORKLOAD_MAX_PATTERNS);
        list->sources[list->count++] = text;
    } else {
        return parse_number(flag, text, field, failure);
    }
    return true;
}

// A server takes the first allowed CPU by default, so a client keeps away from it.
static void choose_last_cpu(struct core_list *cores)
{
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed))
            cores->cpus[0] = cpu;
    }
}

// Passes the shared flags, `values[i]` being that of `flags[i]`, to shrike's own parser.
static bool load_network(struct options *options, const char *const *values,
                         struct failure *failure)
{
    char *words[COUNT_OF(flags) + 2] = {allocated(strdup("shrike-gen"))};
    int count = 1;
    bool has_password = false;
    bool has_cores = false;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (values[i] == NULL)
            continue;
        has_password |= strcmp(flags[i].name, "password-file") == 0;
        has_cores |= strcmp(flags[i].name, "cores") == 0;
        CHECK(asprintf(&words[count++], "--%s=%s", flags[i].name, values[i]) > 0);
    }
    // The generator holds no data to guard.
    if (!has_password)
        words[count++] = allocated(strdup("--no-auth"));
    bool ok = settings_load(&options->network, count, words, stdout, failure) == SETTINGS_READY;
    while (count > 0)
        free(words[--count]);
    if (!has_cores && !options->respond)
        choose_last_cpu(&options->network.cores);
    return ok;
}

static bool check_pcap(struct options *options, struct failure *failure)
{
    struct pcap_plan *pcap = &options->pcap;
    if (options->source == NULL || inet_pton(AF_INET, options->source, &pcap->source) != 1)
        return fail_with(failure, "--write-pcap needs an IPv4 address, as in --source 10.0.0.9");
    if (options->server_mac == NULL || !ether_aton_r(options->server_mac, &pcap->server_mac) ||
        !ether_aton_r(options->source_mac, &pcap->source_mac))
        return fail_with(failure, "--write-pcap needs --server-mac, and it and --source-mac are "
                                  "written like 02:00:00:00:00:02");
    if (options->preload || options->preload_only)
        return fail_with(failure, "--write-pcap sends nothing; preload in a run of its own");
    pcap->mtu = options->network.mtu ? options->network.mtu : DEFAULT_MTU;
    if (options->plan.requests == 0)
        options->plan.requests = DEFAULT_FRAMES;
    return true;
}

static bool check_client(struct options *options, struct failure *failure)
{
    struct load_plan *plan = &options->plan;
    const struct settings *network = &options->network;
    bool has_device = network->device[0] != '\0';
    if (options->server == NULL)
        return fail_with(failure, "name the server, as in --server 127.77.0.2:6379; see --help");
    if (network->listen[0] != '\0' || network->udp_allow.count > 0)
        return fail_with(failure, "--listen and --udp-allow go with --respond");
    if (!endpoint_parse(options->server, network->port, &plan->server, failure) ||
        !preset_apply(&options->preset, &options->spec, failure))
        return false;
    if (plan->server.any.sa_family != AF_INET && (has_device || options->pcap.path != NULL))
        return fail_with(failure, "--device and --write-pcap need a server with an IPv4 address");
    if (options->spec.commands.count == 0 && !options->preload_only)
        return fail_with(failure, "--load needs --command or --preload-only");
    if (options->pcap.path != NULL)
        return check_pcap(options, failure);

    options->preload |= options->preload_only;
    if (options->preload && options->spec.loads.count == 0)
        return fail_with(failure, "say what to preload, with --load or --workload");
    if (plan->udp && !has_device)
        return fail_with(failure, "--udp works on a DPDK port; add --device and --address");
    if (plan->connections * plan->pipeline > LOAD_MAX_IN_FLIGHT)
        return fail_with(failure, "--connections times --pipeline may be %d at most",
                         LOAD_MAX_IN_FLIGHT);
    if (plan->seconds == 0 && plan->requests == 0)
        plan->seconds = DEFAULT_SECONDS;
    if (plan->user != NULL &&
        (network->password[0] == '\0' || strlen(plan->user) > TENANT_MAX_NAME))
        return fail_with(failure, "--user takes a tenant's name, and needs --password-file");
    plan->password = network->password;
    plan->show_progress = !options->quiet;
    return true;
}

static bool check(struct options *options, const char *const *shared, struct failure *failure)
{
    if (!load_network(options, shared, failure))
        return false;
    if (options->network.cores.count > 1)
        return fail_with(failure, "--cores takes one CPU; for more load, run several generators");
    if (options->respond)
        return options->server == NULL ||
               fail_with(failure, "--respond and --server exclude each other; keep one");
    return check_client(options, failure);
}

enum settings_outcome options_load(struct options *options, int argc, char **argv,
                                   struct failure *failure)
{
    *options = (struct options){.spec.zipf = -1};
    struct option table[COUNT_OF(flags) + 3] = {[COUNT_OF(flags)] = {"help", .val = 'h'},
                                                {"version", .val = 'V'}};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        table[i] = (struct option){flags[i].name, flags[i].argument != NULL, .val = FIRST_FLAG + i};
        if (flags[i].initial != NULL)
            CHECK(flag_apply(&flags[i], flags[i].initial, options, failure));
    }

    const char *shared[COUNT_OF(flags)] = {0};
    for (int found; (found = getopt_long(argc, argv, "+:h", table, NULL)) != -1;) {
        if (found == 'h') {
            print_help();
            return SETTINGS_ANSWERED;
        }
        if (found == 'V') {
            version_print(stdout, "shrike-gen");
            return SETTINGS_ANSWERED;
        }
        if (found < FIRST_FLAG) {
            fail_with(failure, "%s %s; see --help", argv[optind - 1],
                      found == ':' ? "needs a value" : "is not an option");
            return SETTINGS_INVALID;
        }
        if (flags[found - FIRST_FLAG].type == SHARED)
            shared[found - FIRST_FLAG] = optarg ? optarg : "yes";
        else if (!flag_apply(&flags[found - FIRST_FLAG], optarg, options, failure))
            return SETTINGS_INVALID;
    }
    if (optind < argc) {
        fail_with(failure, "unexpected \"%s\"; put a template in quotes, after --command",
                  argv[optind]);
        return SETTINGS_INVALID;
    }
    return check(options, shared, failure) ? SETTINGS_READY : SETTINGS_INVALID;
}
