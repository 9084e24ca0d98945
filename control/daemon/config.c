// A change is saved first and then given to the dataplane, which also reads the file when it
// starts. The daemon keeps no copy of the file, and its own start changes nothing.
#include "control/daemon/config.h"

#include <signal.h>
#include <stdlib.h>

#include "control/config/change.h"
#include "control/daemon/command_line.h"
#include "control/daemon/config_report.h"
#include "control/daemon/dataplane.h"
#include "control/daemon/ops.h"
#include "control/daemon/tenant_storage.h"

struct config {
    struct tenant_storage storage;
    struct event *hangup;
    char **adopted_argv; // the last dataplane's; NULL before the first
    char path[SETTINGS_MAX_VALUE];
    bool is_owed; // a change was saved while no dataplane answered
};

static char **node_argv(const struct control *control)
{
    return control->config->adopted_argv ? control->config->adopted_argv : control->argv;
}

const char *config_path(const struct control *control)
{
    return control->config->path;
}

// What the node would start with. The exchange keeps it until `finish`.
static struct configuration *begin(struct exchange *exchange)
{
    return exchange->state = control_allocate(sizeof(struct configuration));
}

static void finish(struct exchange *exchange, json_t *reply)
{
    free(exchange->state);
    exchange_reply(exchange, reply);
}

static bool load(struct exchange *exchange)
{
    struct configuration_source source = {node_argv(exchange->control), .is_second_reader = true};
    struct failure failure;
    if (configuration_load(begin(exchange), &source, &failure))
        return true;
    finish(exchange, message_failure(failure.text));
    return false;
}

static bool has_file(struct exchange *exchange)
{
    if (config_path(exchange->control)[0] != '\0')
        return true;
    exchange_fail(exchange, "this node has no config file to keep changes in; start it with "
                            "--config FILE, which may be empty");
    return false;
}

static bool save(struct exchange *exchange, json_t *settings, json_t *tenant)
{
    if (!has_file(exchange))
        return false;
    struct config_change change = {config_path(exchange->control), node_argv(exchange->control),
                                   settings, tenant};
    struct failure failure;
    if (config_change_save(&change, begin(exchange), &failure))
        return true;
    finish(exchange, message_failure(failure.text));
    return false;
}

// Empty in a cluster, whose tenants are not the file's.
static struct bytes saved_tenants(const struct exchange *exchange)
{
    const struct configuration *saved = exchange->state;
    const struct control *control = exchange->control;
    if (control->tenant_storage != &control->config->storage)
        return BYTES("");
    return (struct bytes){(const char *)&saved->tenants, sizeof(saved->tenants)};
}

static json_t *file_reply(const struct exchange *exchange)
{
    const char *path = config_path(exchange->control);
    return json_pack("{s:o?}", "file", path[0] ? json_safe_text(bytes_of_text(path)) : NULL);
}

// Ends an exchange whose change is in the file, and which the dataplane has not confirmed.
static void finish_owed(struct exchange *exchange, const char *cause)
{
    exchange->control->config->is_owed |= dataplane_hello(exchange->control) == NULL;
    json_t *reply = file_reply(exchange);
    json_object_set_new(reply, "deferred", json_string(cause));
    finish(exchange, reply);
}

static void finish_report(struct exchange *exchange, const struct message *dataplane,
                          enum config_report_kind kind)
{
    if (message_error(dataplane) != NULL) {
        finish(exchange, json_incref(dataplane->body));
        return;
    }
    json_t *named = json_object_get(exchange->request.body, "settings");
    json_t *reply = file_reply(exchange);
    json_object_set_new(reply, "settings",
                        config_report(kind, exchange->state, dataplane->body, named));
    const struct configuration *saved = exchange->state;
    json_t *removed = json_object_get(dataplane->body, "removed_tenants");
    if (removed != NULL)
        json_object_update_new(reply, json_pack("{s:i, s:O}", "tenants", saved->tenants.count,
                                                "removed_tenants", removed));
    finish(exchange, reply);
}

static void on_checked(void *exchange, const struct message *reply)
{
    finish_report(exchange, reply, REPORT_CHECK);
}

void op_config_check(struct exchange *exchange)
{
    if (load(exchange))
        dataplane_ask(exchange->control, json_pack("{s:s}", "op", "config.get"),
                      saved_tenants(exchange), on_checked, exchange);
}

// A mistake in the file must not hide what the node runs with.
static void on_got(void *context, const struct message *dataplane)
{
    struct exchange *exchange = context;
    if (message_error(dataplane) != NULL) {
        exchange_relay(exchange, dataplane);
        return;
    }
    struct configuration_source source = {node_argv(exchange->control), .is_second_reader = true};
    struct failure failure;
    bool is_valid = configuration_load(begin(exchange), &source, &failure);
    json_t *reply = file_reply(exchange);
    if (!is_valid)
        json_object_set_new(reply, "file_error", json_safe_text(bytes_of_text(failure.text)));
    json_object_set_new(
        reply, "settings",
        config_report(REPORT_GET, is_valid ? exchange->state : NULL, dataplane->body, NULL));
    finish(exchange, reply);
}

void op_config_get(struct exchange *exchange)
{
    dataplane_ask(exchange->control, json_pack("{s:s}", "op", "config.get"), BYTES(""), on_got,
                  exchange);
}

static void apply(struct exchange *exchange, json_t *named, struct bytes tenants,
                  reply_handler *handle)
{
    const struct configuration *saved = exchange->state;
    dataplane_ask(exchange->control,
                  json_pack("{s:s, s:o}", "op", "config.apply", "settings",
                            config_live_settings(saved, named)),
                  tenants, handle, exchange);
}

static void on_set(void *exchange, const struct message *reply)
{
    if (message_error(reply) != NULL)
        finish_owed(exchange, message_error(reply));
    else
        finish_report(exchange, reply, REPORT_SET);
}

void op_config_set(struct exchange *exchange)
{
    json_t *settings = json_object_get(exchange->request.body, "settings");
    if (json_object_size(settings) == 0)
        exchange_fail(exchange, "name the settings to change");
    else if (save(exchange, settings, NULL))
        apply(exchange, settings, BYTES(""), on_set);
}

static void on_reloaded(void *exchange, const struct message *reply)
{
    finish_report(exchange, reply, REPORT_RELOAD);
}

void op_config_reload(struct exchange *exchange)
{
    if (has_file(exchange) && load(exchange))
        apply(exchange, NULL, saved_tenants(exchange), on_reloaded);
}

static void on_tenant_changed(void *exchange, const struct message *reply)
{
    if (message_error(reply) != NULL) {
        finish_owed(exchange, message_error(reply));
        return;
    }
    json_object_update_new(reply->body, file_reply(exchange));
    finish(exchange, json_incref(reply->body));
}

// Edits that the user has made to other tenants wait for a reload.
static void change_tenant(UNUSED struct tenant_storage *storage, struct exchange *exchange)
{
    if (save(exchange, NULL, exchange->request.body))
        dataplane_ask(exchange->control,
                      json_pack("{s:s, s:s}", "op", "tenant.apply", "name",
                                message_text(&exchange->request, "name")),
                      saved_tenants(exchange), on_tenant_changed, exchange);
}

static void log_reload(UNUSED void *context, const struct message *reply)
{
    if (message_error(reply) != NULL) {
        control_log("nothing was reloaded: %s", message_error(reply));
        return;
    }
    const char *name;
    json_t *setting;
    json_object_foreach(json_object_get(reply->body, "settings"), name, setting)
    {
        control_log("%s = %s: %s", name, json_string_value(json_object_get(setting, "saved")),
                    json_string_value(json_object_get(setting, "note")));
    }
    size_t i;
    json_t *removed;
    json_array_foreach(json_object_get(reply->body, "removed_tenants"), i, removed)
    {
        control_log("removed tenant %s, and its keys", json_string_value(removed));
    }
    control_log("reloaded %s", message_text(reply, "file"));
}

static void reload(struct control *control)
{
    exchange_run(exchange_open(control, json_pack("{s:s}", "op", "config.reload"), BYTES(""),
                               log_reload, NULL));
}

static void on_hangup(UNUSED evutil_socket_t signal, UNUSED short what, void *control)
{
    reload(control);
}

static void config_connected(struct control *control)
{
    struct config *config = control->config;
    free(config->adopted_argv);
    config->adopted_argv = command_line_adopt(dataplane_hello(control), NULL);
    struct configuration *flags = control_allocate(sizeof(*flags));
    configuration_read_flags(flags, config->adopted_argv, stdout, &(struct failure){{0}});
    memcpy(config->path, flags->settings.config, sizeof(config->path));
    free(flags);
    // It may have read the file just before that change.
    if (config->is_owed)
        reload(control);
    config->is_owed = false;
}

static bool config_start(struct control *control, UNUSED struct failure *failure)
{
    struct config *config = control->config = control_allocate(sizeof(*config));
    memcpy(config->path, control->settings->config, sizeof(config->path));
    config->storage.change = change_tenant;
    if (!settings_in_cluster(control->settings))
        control->tenant_storage = &config->storage;
    config->hangup = evsignal_new(control->events, SIGHUP, on_hangup, control);
    CHECK(config->hangup != NULL && event_add(config->hangup, NULL) == 0);
    return true;
}

static void config_stop(struct control *control)
{
    event_free(control->config->hangup);
    free(control->config->adopted_argv);
    free(control->config);
}

const struct control_module config_module = {config_start, config_stop,
                                             .connected = config_connected};
