// The node: settings, then a driver, then an engine with the memory that is left.
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "admin/admin.h"
#include "api/configuration.h"
#include "drivers/settings_driver.h"
#include "drivers/system_memory.h"
#include "engine/core.h"
#include "engine/engine.h"
#include "engine/tenancy.h"
#include "main/telemetry.h"
#include "proxy/proxy.h"
#include "replica/replica.h"

#define MB (UINT64_C(1) << 20)
#define EXIT_USAGE 2
// Code and library data that the first requests will touch.
#define UNTOUCHED_PAGES (4 * MB)

static bool system_has_memory(uint64_t memory, struct failure *failure)
{
    uint64_t available = memory_available();
    // Control groups leave reserved huge pages out of their count.
    uint64_t group_limit = MIN(memory_cgroup_limit(), UINT64_MAX / 2) + memory_free_huge();
    if (memory <= MIN(available, group_limit))
        return true;
    return fail_with(failure, "--memory is %" PRIu64 "mb, but %s %" PRIu64 "mb; lower --memory",
                     memory / MB,
                     available < group_limit ? "this machine has only" : "this cgroup allows only",
                     MIN(available, group_limit) / MB);
}

static struct engine *engine_create_within(struct settings *settings, const struct driver *driver,
                                           struct failure *failure)
{
    uint64_t taken = memory_resident() + driver->late_memory + UNTOUCHED_PAGES + PASSWORDS_MEMORY +
                     settings->cores.count * DRIVER_STACK_SIZE + admin_memory(settings);
    uint64_t needed = taken + engine_minimum_budget(settings) + driver->lent_memory;
    if (settings->memory < needed) {
        // The default limits grow with --memory, so `needed` itself would fall short again.
        uint64_t enough = roundup(needed + needed / 4, 16 * MB);
        fail_with(failure,
                  "--memory %" PRIu64 "mb is too little for these settings; use --memory %" PRIu64
                  "mb or more",
                  settings->memory / MB, enough / MB);
        return NULL;
    }
    // Memory comes from the NUMA node of the thread that first touches it.
    driver_pin(settings->cores.cpus[0]);
    return engine_create(settings, settings->memory - taken, driver->transports, failure);
}

static void fill_report(void *replica, struct cluster_report *report)
{
    replica_report(replica, report);
}

// Before the engine, which takes the memory that is left.
static bool role_create(struct admin *admin, struct failure *failure)
{
    const struct settings *settings = admin->settings;
    if (!settings_in_cluster(settings))
        return true;
    admin->membership = membership_create(settings);
    if (admin->membership == NULL)
        return fail_with(failure, "cannot get memory for the cluster's map: lower --memory");
    if (settings->role == ROLE_PROXY)
        return (admin->proxy = proxy_create(settings, admin->membership, failure)) != NULL;
    admin->reporter = replica_create(settings, admin->membership);
    admin->fill_report = fill_report;
    return admin->reporter != NULL ||
           fail_with(failure, "cannot get memory for replication: lower --memory");
}

static void role_attach(const struct admin *admin)
{
    if (admin->proxy != NULL)
        proxy_attach(admin->proxy, admin->engine);
    if (admin->reporter != NULL)
        replica_attach(admin->reporter, admin->engine);
}

static void role_destroy(const struct admin *admin)
{
    proxy_destroy(admin->proxy);
    replica_destroy(admin->reporter);
    membership_destroy(admin->membership);
}

static void core_run(void *engine, unsigned core)
{
    engine_run(engine, core);
}

static void warn_of_settings(const struct admin *admin, const struct tenant_list *tenants)
{
    const struct server *server = &admin->engine->server;
    if (default_is_shut(server) && tenants->count > 0)
        fprintf(stderr,
                "shrike: only the tenants in %s can log in; to let the default user in too, set "
                "password-file or no-auth\n",
                server->settings->config);
    if (admin->reporter != NULL &&
        server->settings->max_request > replica_largest_write(admin->engine))
        fprintf(stderr,
                "shrike: writes of over %zumb may get OOM, since a core's store has no room to "
                "replicate them; lower max-request, or use more memory or fewer cores\n",
                replica_largest_write(admin->engine) >> 20);
}

static bool node_run(struct admin *admin, const struct tenant_list *tenants,
                     struct failure *failure)
{
    struct settings *settings = admin->settings;
    // Blocked before any thread or link exists, so that an early signal also cleans up.
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) // unless under nohup
        sigaddset(&stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    signal(SIGPIPE, SIG_IGN);

    if (!system_has_memory(settings->memory, failure) || !admin_open(admin, failure))
        return false;
    struct driver *driver = driver_create(settings, true, failure);
    if (driver == NULL)
        return false;
    struct engine *engine =
        role_create(admin, failure) ? engine_create_within(settings, driver, failure) : NULL;
    if (engine == NULL) {
        driver_destroy(driver);
        role_destroy(admin);
        return false;
    }

    admin->driver = driver;
    admin->engine = engine;
    engine_apply_tenants(engine, tenants);

    role_attach(admin);
    driver_start(driver, core_run, engine);
    admin_start(admin);
    passwords_start(&engine->server);
    telemetry_publish(&engine->server);
    warn_of_settings(admin, tenants);
    char endpoint[ENDPOINT_MAX_TEXT];
    endpoint_format(&driver->endpoint, endpoint);
    printf("ready on %s\n", endpoint);
    fflush(stdout);

    bool was_stopped = admin_serve(admin, &stop_signals, failure);
    admin_close(admin);
    telemetry_withdraw();
    passwords_stop(&engine->server);
    engine_stop(engine);
    driver_join(driver);
    driver_destroy(driver);
    engine_report_leaks(engine);
    engine_destroy(engine);
    role_destroy(admin);
    return was_stopped;
}

int main(UNUSED int argc, char **argv)
{
    struct configuration configuration;
    struct failure failure;
    enum settings_outcome outcome = configuration_start(&configuration, argv, stdout, &failure);
    if (outcome == SETTINGS_ANSWERED)
        return EXIT_SUCCESS;
    if (outcome == SETTINGS_READY) {
        struct admin admin = {.settings = &configuration.settings,
                              .argv = argv,
                              .started = configuration_describe(&configuration)};
        bool has_run = node_run(&admin, &configuration.tenants, &failure);
        admin_close(&admin);
        json_decref(admin.started);
        if (has_run)
            return EXIT_SUCCESS;
    }
    fprintf(stderr, "shrike: %s\n", failure.text);
    return outcome == SETTINGS_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}
