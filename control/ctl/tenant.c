#include <sys/param.h>

#include "control/common/figure.h"
#include "control/ctl/commands.h"
#include "control/ctl/tenant_change.h"

#define CELL_SIZE 64

static struct figure amount_of(json_t *amounts, const char *field)
{
    if (strcmp(field, "memory") == 0)
        return figure_of(amounts, field, FIGURE_BYTES);
    struct figure exact;
    snprintf(exact.text, sizeof(exact.text), "%lld", field_integer(amounts, field));
    return exact;
}

// "USED" or "USED / LIMIT".
static const char *used_of_limit(char text[CELL_SIZE], json_t *tenant, const char *field)
{
    json_t *limits = json_object_get(tenant, "limits");
    bool has_limit = field_integer(limits, field) > 0;
    snprintf(text, CELL_SIZE, "%s%s%s", amount_of(json_object_get(tenant, "usage"), field).text,
             has_limit ? " / " : "", has_limit ? amount_of(limits, field).text : "");
    return text;
}

static const char *rate_of(char text[CELL_SIZE], json_t *tenant)
{
    json_int_t rate = field_integer(json_object_get(tenant, "limits"), "rate");
    snprintf(text, CELL_SIZE, "%lld/s", rate);
    return rate > 0 ? text : "no limit";
}

static const char *access_of(json_t *tenant)
{
    return json_is_true(json_object_get(tenant, "read_only")) ? "read-only" : "read-write";
}

static void print_list(json_t *reply)
{
    json_t *tenants = json_object_get(reply, "tenants");
    if (json_array_size(tenants) == 0) {
        puts("There are no tenants; add one with shrikectl tenant add NAME.");
        return;
    }
    int width = sizeof("NAME");
    size_t i;
    json_t *tenant;
    json_array_foreach(tenants, i, tenant)
    {
        width = MAX(width, (int)strlen(field_text(tenant, "name")));
    }
    printf("%-*s  %10s  %19s  %13s  %10s  %s\n", width, "NAME", "KEYS", "MEMORY", "CONNECTIONS",
           "RATE", "ACCESS");
    json_array_foreach(tenants, i, tenant)
    {
        char cells[3][CELL_SIZE];
        printf("%-*s  %10lld  %19s  %13s  %10s  %s\n", width, field_text(tenant, "name"),
               field_integer(json_object_get(tenant, "usage"), "keys"),
               used_of_limit(cells[0], tenant, "memory"),
               used_of_limit(cells[1], tenant, "connections"), rate_of(cells[2], tenant),
               access_of(tenant));
    }
}

static void print_tenant(json_t *tenant)
{
    char cell[CELL_SIZE];
    json_t *usage = json_object_get(tenant, "usage");
    printf("Tenant       %s, %s\n", field_text(tenant, "name"), access_of(tenant));
    printf("Memory       %s\n", used_of_limit(cell, tenant, "memory"));
    printf("Keys         %lld (%lld evicted, %lld expired)\n", field_integer(usage, "keys"),
           field_integer(usage, "evicted"), field_integer(usage, "expired"));
    printf("Connections  %s (%lld logins, %lld refused)\n",
           used_of_limit(cell, tenant, "connections"), field_integer(usage, "logins"),
           field_integer(usage, "refused_logins"));
    printf("Rate         %s\n", rate_of(cell, tenant));
    printf("Requests     %lld hits, %lld misses, %lld throttled, %lld refused\n",
           field_integer(usage, "hits"), field_integer(usage, "misses"),
           field_integer(usage, "throttled"), field_integer(usage, "refused"));
}

// With no name, shows them all.
static enum ctl_exit show(struct ctl *ctl, const char *name)
{
    enum ctl_exit code = ctl_ask(ctl, json_pack("{s:s}", "op", "tenant.list"));
    if (code != CTL_OK)
        return code;
    json_t *shown = name == NULL ? ctl->reply.body : NULL;
    size_t i;
    json_t *tenant;
    json_array_foreach(json_object_get(ctl->reply.body, "tenants"), i, tenant)
    {
        if (name != NULL && strcmp(field_text(tenant, "name"), name) == 0)
            shown = tenant;
    }
    if (shown == NULL)
        return ctl_fail(ctl, CTL_FAILED, "there is no tenant %s", name);
    (ctl->json ? ctl_print_json : name != NULL ? print_tenant : print_list)(shown);
    if (!ctl->json && json_is_true(json_object_get(ctl->reply.body, "in_cluster")))
        puts("Usage is this box's alone: keys are on nodes, and clients on proxies. For the whole\n"
             "cluster's, see shrikectl insight --cluster.");
    return CTL_OK;
}

static enum ctl_exit run_tenant(struct ctl *ctl, int argc, char **argv)
{
    const char *action = argc > 1 ? argv[1] : "list";
    if (strcmp(action, "list") == 0)
        return argc <= 2 ? show(ctl, NULL) : ctl_fail(ctl, CTL_USAGE, "list takes no arguments");
    if (strcmp(action, "show") == 0)
        return argc == 3 ? show(ctl, argv[2]) : ctl_fail(ctl, CTL_USAGE, "show takes one name");
    if (strcmp(action, "add") == 0 || strcmp(action, "set") == 0 || strcmp(action, "remove") == 0)
        return tenant_change_run(ctl, argc - 1, argv + 1);
    return ctl_fail(ctl, CTL_USAGE, "tenant takes list, show, add, set or remove");
}

const struct ctl_command tenant_command = {
    "tenant", "Lists, adds, changes and removes tenants.",
    "Usage:\n"
    "  shrikectl tenant list\n"
    "  shrikectl tenant show NAME\n"
    "  shrikectl tenant add NAME [OPTIONS]   Its clients then send AUTH NAME PASSWORD.\n"
    "  shrikectl tenant set NAME OPTIONS\n"
    "  shrikectl tenant remove NAME          Also deletes its keys, and closes its connections.\n"
    "\n"
    "Limits, where 0 is none:\n"
    "  --memory SIZE          Past this, such as 512mb, its own keys are evicted.\n"
    "  --rate COUNT           Requests a second.\n"
    "  --connections COUNT\n"
    "  --read-only, --read-write\n"
    "\n"
    "The password. With none of these, add asks on a terminal, and otherwise generates one:\n"
    "  --password             Ask for it.\n"
    "  --password-file FILE   Read it from this file.\n"
    "  --password-stdin       Read it from standard input.\n"
    "  --generate-password    Make one, and show it once.\n"
    "\n"
    "  --config FILE          Change this file in place of asking a node, before its first "
    "start.\n",
    run_tenant};
