// shrike-gen: sends load, answers it with canned replies, or writes it to a capture file.
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "drivers/dpdk_driver.h"
#include "drivers/settings_driver.h"
#include "drivers/socket_driver.h"
#include "tests/bench/allocate.h"
#include "tests/bench/options.h"
#include "tests/bench/report.h"
#include "tests/bench/responder.h"

#define EXIT_USAGE 2
#define PRELOAD_PIPELINE 256
#define CLIENT_UDP_PORT 16379
// Time for the last resets to arrive: frames still in a ring are lost when the port closes.
#define LINGER_US 10000

struct session {
    struct options options;
    struct workload preload;
    struct workload mix;
    struct driver *driver;
    struct load_result result;
    struct failure failure;
    bool ok;
};

// A signal handler can reach nothing but a global.
static atomic_bool interrupted;

static void on_signal(int number)
{
    (void)number;
    atomic_store(&interrupted, true);
}

static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static struct driver *open_driver(struct options *options, struct failure *failure)
{
    struct settings *network = &options->network;
    if (options->respond) {
        network->max_clients = RESPONDER_MAX_CLIENTS;
        return driver_create(network, false, failure);
    }
    size_t max_streams = options->plan.connections + 1;
    if (network->device[0] == '\0') {
        struct socket_options sockets = {.cores = network->cores, .max_streams = max_streams};
        return socket_driver_create(&sockets, failure);
    }
    struct dpdk_options port = {
        .cores = network->cores,
        .device = network->device,
        .address = network->address,
        .gateway = network->gateway,
        .vlan = network->vlan,
        .mtu = network->mtu,
        .max_streams = max_streams,
        .udp_port = options->plan.udp ? CLIENT_UDP_PORT : 0,
        .udp_sources = {1, {{options->plan.server.v4.sin_addr, 32}}},
        .verbose = network->verbose,
    };
    return dpdk_driver_create(&port, failure);
}

static bool run_phase(struct session *session, const struct load_plan *plan,
                      struct workload *workload, bool is_reported)
{
    struct load_result *result = &session->result;
    if (!load_run(session->driver->transports[0], plan, workload, result, &session->failure))
        return false;
    if (is_reported)
        (session->options.json ? report_json : report_table)(stdout, workload, result);
    return result->wrong_replies == 0 ||
           fail_with(&session->failure, "%" PRIu64 " wrong replies; the first: %s",
                     result->wrong_replies, result->first_wrong.text);
}

static bool run_preload(struct session *session)
{
    // One connection keeps each key's items in order.
    struct load_plan plan = session->options.plan;
    plan.connections = 1;
    plan.pipeline = PRELOAD_PIPELINE;
    plan.requests = workload_preload_count(&session->preload);
    plan.seconds = plan.warmup_seconds = plan.rate = 0;
    plan.udp = false;
    if (!run_phase(session, &plan, &session->preload, session->options.preload_only))
        return false;
    memset(&session->result, 0, sizeof(session->result));
    return !atomic_load(&interrupted) ||
           fail_with(&session->failure, "the preload was interrupted");
}

static void run_on_core(void *context, unsigned core)
{
    struct session *session = context;
    const struct options *options = &session->options;
    if (options->respond) {
        responder_run(session->driver->transports[core], &session->driver->endpoint,
                      options->reply_size, &interrupted);
        session->ok = true;
        return;
    }
    session->ok =
        (!options->preload || run_preload(session)) &&
        (options->preload_only || run_phase(session, &options->plan, &session->mix, true));
}

static bool run(struct session *session)
{
    struct options *options = &session->options;
    options->plan.interrupted = &interrupted;
    if (options->pcap.path != NULL)
        return pcap_write_workload(&options->pcap, &options->plan, &session->mix,
                                   &session->failure);
    struct driver *driver = open_driver(options, &session->failure);
    if (driver == NULL)
        return false;
    session->driver = driver;
    driver_start(driver, run_on_core, session);
    driver_join(driver);
    if (!options->respond && options->network.device[0] != '\0')
        usleep(LINGER_US);
    driver_destroy(driver);
    return session->ok;
}

static bool compile_workloads(struct session *session)
{
    const struct options *options = &session->options;
    if (options->respond)
        return true;
    return (!options->preload ||
            workload_init(&session->preload, &options->spec, true, &session->failure)) &&
           (options->preload_only ||
            workload_init(&session->mix, &options->spec, false, &session->failure));
}

int main(int argc, char **argv)
{
    struct session *session = ALLOCATE(struct session, 1);
    enum settings_outcome outcome = options_load(&session->options, argc, argv, &session->failure);
    int status = EXIT_SUCCESS;
    if (outcome == SETTINGS_INVALID || (outcome == SETTINGS_READY && !compile_workloads(session))) {
        status = EXIT_USAGE;
    } else if (outcome == SETTINGS_READY) {
        catch_signals();
        status = run(session) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (status != EXIT_SUCCESS) {
        fflush(stdout);
        warnx("%s", session->failure.text);
    }
    workload_free(&session->preload);
    workload_free(&session->mix);
    free(session);
    return status;
}
