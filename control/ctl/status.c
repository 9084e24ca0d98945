#include "control/common/figure.h"
#include "control/ctl/commands.h"

static void print_process(const char *program, json_t *process)
{
    json_int_t seconds = field_integer(process, "uptime_seconds");
    printf("%s %s, process %lld, up ", program, field_text(process, "version"),
           field_integer(process, "pid"));
    if (seconds >= 86400)
        printf("%lldd ", seconds / 86400);
    printf("%lld:%02lld:%02lld\n", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

static const char *default_user_of(json_t *status)
{
    const char *state = field_text(status, "default_user");
    return strcmp(state, "open") == 0   ? "needs no password"
           : strcmp(state, "shut") == 0 ? "is shut out, for it has no password-file"
                                        : "needs its password";
}

static void print_status(json_t *status)
{
    json_int_t cores = field_integer(status, "cores");
    printf("Serving    %s, as a %s on %lld core%s (%s)\n", field_text(status, "address"),
           field_text(status, "role"), cores, cores == 1 ? "" : "s",
           field_text(status, "transport"));
    print_process("Dataplane  shrike", status);
    print_process("Daemon     shrike-control", json_object_get(status, "control"));
    printf("Memory     %s of %s for keys; %s in all\n",
           figure_of(status, "used_memory", FIGURE_BYTES).text,
           figure_of(status, "arena_memory", FIGURE_BYTES).text,
           figure_of(status, "maxmemory", FIGURE_BYTES).text);
    printf("Keys       %lld\n", field_integer(status, "keys"));
    printf("Clients    %lld of %lld\n", field_integer(status, "connected_clients"),
           field_integer(status, "maxclients"));
    printf("Requests   %lld\n", field_integer(status, "requests"));
    printf("Tenants    %lld; the default user %s\n", field_integer(status, "tenants"),
           default_user_of(status));
    const char *http = field_text(status, "http");
    printf("HTTP       %s\n", http[0] != '\0' ? http : "off");
    const char *config = field_text(status, "config");
    printf("Config     %s\n", config[0] != '\0' ? config : "none");
}

static enum ctl_exit run_status(struct ctl *ctl, int argc, char **argv)
{
    if (argc > 1)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[1]);
    return ctl_show(ctl, json_pack("{s:s}", "op", "status"), print_status);
}

const struct ctl_command status_command = {
    "status", "Shows whether the node serves, and how full and busy it is.",
    "Usage: shrikectl status\n\nExits with 0 only if the dataplane answers.\n", run_status};
