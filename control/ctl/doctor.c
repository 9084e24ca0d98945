#include <unistd.h>

#include "api/configuration.h"
#include "api/runtime.h"
#include "control/ctl/commands.h"
#include "control/host/appliance_config.h"
#include "control/host/checkup.h"

static bool node_runs(struct failure *absence)
{
    char folder[PATH_MAX];
    if (!runtime_find(NULL, folder, absence))
        return false;
    int socket = runtime_connect(folder, RUNTIME_DATAPLANE, 1);
    return (socket >= 0 && close(socket) == 0) || fail_with(absence, "no node answers");
}

static enum ctl_exit ask_settings(struct ctl *ctl, struct settings *settings)
{
    enum ctl_exit code = ctl_ask(ctl, json_pack("{s:s}", "op", "config.get"));
    static const char *const names[] = {"device", "cores", "memory"};
    for (size_t i = 0; code == CTL_OK && i < COUNT_OF(names); i++) {
        json_t *setting = json_object_get(json_object_get(ctl->reply.body, "settings"), names[i]);
        setting_parse(setting_find(bytes_of_text(names[i])), settings,
                      bytes_of_text(field_text(setting, "value")), &(struct failure){0});
    }
    return code;
}

// The installed node's, for when it does not start.
static enum ctl_exit read_settings(struct ctl *ctl, struct configuration *configuration,
                                   const struct failure *absence)
{
    struct failure failure;
    if (!appliance_config_load(configuration, &failure))
        return ctl_fail(ctl, CTL_FAILED, "%s; also, %s", absence->text, failure.text);
    return CTL_OK;
}

static void print_results(json_t *results)
{
    size_t i;
    json_t *result;
    json_array_foreach(results, i, result)
    {
        printf("%-8s%-12s%s\n", field_text(result, "verdict"), field_text(result, "check"),
               field_text(result, "found"));
        if (field_text(result, "mend")[0] != '\0')
            printf("%20sTo mend: %s\n", "", field_text(result, "mend"));
    }
}

static enum ctl_exit run_doctor(struct ctl *ctl, int argc, char **argv)
{
    if (argc > 1)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[1]);
    struct configuration configuration = {0};
    struct failure absence;
    bool is_running = ctl->node != NULL || node_runs(&absence);
    enum ctl_exit code = is_running ? ask_settings(ctl, &configuration.settings)
                                    : read_settings(ctl, &configuration, &absence);
    if (code == CTL_OK && is_running)
        code = ctl_ask(ctl, json_pack("{s:s}", "op", "counters"));
    if (code != CTL_OK)
        return code;

    json_t *reply = json_pack("{s:[]}", "checks");
    json_t *results = json_object_get(reply, "checks");
    checkup_machine(results, &configuration.settings, is_running);
    checkup_node(results, is_running ? ctl->reply.body : NULL);
    if (ctl->json)
        ctl_print_json(reply);
    else
        print_results(results);
    for (size_t i = 0; i < json_array_size(results); i++) {
        if (strcmp(field_text(json_array_get(results, i), "verdict"), "fault") == 0)
            code = CTL_FAILED;
    }
    json_decref(reply);
    return code;
}

const struct ctl_command doctor_command = {
    "doctor", "Checks the machine and the port, and says how to mend what is wrong.",
    "Usage: shrikectl doctor\n\n"
    "Checks the IOMMU, the driver, huge pages, NUMA placement, core isolation, the link and the\n"
    "drop counters. It changes nothing. Exits with 1 for a fault; advice only concerns speed.\n",
    run_doctor};
