#include "main/telemetry.h"

#include <pthread.h>

#include <rte_telemetry.h>

#include "commands/server.h"

// DPDK gives a callback no context, and cannot unregister one.
static pthread_mutex_t published_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct server *published;

struct totals {
    size_t count;
    const char *names[RTE_TEL_MAX_DICT_ENTRIES];
    uint64_t values[RTE_TEL_MAX_DICT_ENTRIES];
};

typedef void core_reader(const struct server_core *core, struct totals *totals);

static void totals_add(void *context, const char *name, uint64_t value)
{
    struct totals *totals = context;
    CHECK(totals->count < RTE_TEL_MAX_DICT_ENTRIES);
    totals->names[totals->count] = name;
    totals->values[totals->count++] += value;
}

static void read_statistics(const struct server_core *core, struct totals *totals)
{
#define ADD_STATISTIC(name) totals_add(totals, #name, counter_read(&core->statistics.name));
    CORE_STATISTICS(ADD_STATISTIC)
#undef ADD_STATISTIC
    totals_add(totals, "mem_clients_normal", counter_read(&core->buffer_bytes));
}

static void read_network(const struct server_core *core, struct totals *totals)
{
    core->transport->ops->counters(core->transport, totals_add, totals);
}

// Adds up every core, or takes the one that `parameter` numbers.
static int answer(core_reader *read, const char *parameter, struct rte_tel_data *data)
{
    struct totals totals = {0};
    pthread_mutex_lock(&published_lock);
    for (unsigned core = 0; published != NULL && core < published->core_count; core++) {
        char number[16];
        snprintf(number, sizeof(number), "%u", core);
        if (parameter == NULL || strcmp(parameter, number) == 0) {
            totals.count = 0;
            read(&published->cores[core], &totals);
        }
    }
    pthread_mutex_unlock(&published_lock);

    rte_tel_data_start_dict(data);
    // Later releases of DPDK prefer a name that 22.11 lacks.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    for (size_t i = 0; i < totals.count; i++)
        rte_tel_data_add_dict_u64(data, totals.names[i], totals.values[i]);
#pragma GCC diagnostic pop
    return totals.count > 0 ? 0 : -1;
}

static int on_stats(const char *command, const char *parameter, struct rte_tel_data *data)
{
    (void)command;
    return answer(read_statistics, parameter, data);
}

static int on_network(const char *command, const char *parameter, struct rte_tel_data *data)
{
    (void)command;
    return answer(read_network, parameter, data);
}

static void set_published(const struct server *server)
{
    pthread_mutex_lock(&published_lock);
    published = server;
    pthread_mutex_unlock(&published_lock);
}

void telemetry_publish(const struct server *server)
{
    set_published(server);
    rte_telemetry_register_cmd("/shrike/stats", on_stats,
                               "Returns request counters. Parameters: optional int core");
    rte_telemetry_register_cmd("/shrike/network", on_network,
                               "Returns network counters. Parameters: optional int core");
}

void telemetry_withdraw(void)
{
    set_published(NULL);
}
