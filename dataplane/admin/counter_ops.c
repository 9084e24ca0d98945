// Counters for monitoring. No store is held, so a core that is stuck cannot hold up the answer.
#include "admin/ops.h"
#include "api/json_field.h"
#include "drivers/driver.h"
#include "engine/core.h"

static void add_to_total(void *totals, const char *name, uint64_t value)
{
    json_int_t before = field_integer(totals, name);
    json_object_set_new(totals, name, json_integer(before + (json_int_t)value));
}

// `statistics` and `network` are sums since the start, under their names in INFO.
bool admin_counters(struct admin_call *call)
{
    const struct server *server = &call->admin->engine->server;
    json_t *statistics = json_object();
    json_t *network = json_object();
    json_t *cores = json_array();
    for (const struct server_core *core = server->cores; core < server->cores + server->core_count;
         core++) {
#define ADD_STATISTIC(name) add_to_total(statistics, #name, counter_read(&core->statistics.name));
        CORE_STATISTICS(ADD_STATISTIC)
#undef ADD_STATISTIC
        core->transport->ops->counters(core->transport, add_to_total, network);

        json_int_t silent_ms = server_core_silent_ms(server, core - server->cores);
        json_int_t commands = counter_read(&core->statistics.total_commands_processed);
        json_int_t busy_ns = counter_read(&core->statistics.busy_ns);
        json_array_append_new(cores, json_pack("{s:I, s:I, s:I}", "commands", commands, "busy_ns",
                                               busy_ns, "silent_ms", silent_ms));
    }
    struct driver *driver = call->admin->driver;
    if (driver->link_is_up != NULL)
        json_object_set_new(call->reply, "link_is_up", json_boolean(driver->link_is_up(driver)));
    json_object_update_new(call->reply, json_pack("{s:o, s:o, s:o}", "cores", cores, "statistics",
                                                  statistics, "network", network));
    return true;
}
