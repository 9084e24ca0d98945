#include <unistd.h>

#include "control/ctl/commands.h"
#include "control/host/appliance.h"

static void add_nic(void *nics, const struct nic *nic)
{
    json_array_append_new(nics, json_pack("{s:s, s:s, s:s, s:o, s:i, s:o}", "pci", nic->pci,
                                          "model", nic->model, "driver", nic->driver, "interface",
                                          json_safe_text(bytes_of_text(nic->interface)),
                                          "numa_node", nic->numa_node, "use",
                                          json_safe_text(bytes_of_text(nic->use))));
}

static void print_nics(json_t *nics)
{
    printf("%-14s%-11s%-17s%-13s%-6s%s\n", "PCI", "MODEL", "INTERFACE", "DRIVER", "NUMA", "STATE");
    size_t i;
    json_t *nic;
    json_array_foreach(nics, i, nic)
    {
        const char *use = field_text(nic, "use");
        bool is_bypassed = strcmp(field_text(nic, "driver"), NIC_DPDK_DRIVER) == 0;
        printf("%-14s%-11s%-17s%-13s%-6lld%s\n", field_text(nic, "pci"), field_text(nic, "model"),
               field_text(nic, "interface"), field_text(nic, "driver"),
               field_integer(nic, "numa_node"),
               use[0] != '\0' ? use
               : is_bypassed  ? "given to DPDK"
                              : "free");
    }
    puts("\nTo give a free one to Shrike: shrikectl setup PCI --address CIDR");
}

static enum ctl_exit list_nics(const struct ctl *ctl)
{
    json_t *list = json_pack("{s:[]}", "nics");
    nics_visit(add_nic, json_object_get(list, "nics"));
    if (ctl->json)
        ctl_print_json(list);
    else
        print_nics(json_object_get(list, "nics"));
    json_decref(list);
    return CTL_OK;
}

struct request {
    struct appliance_wish wish;
    bool is_dry;
    bool (*action)(struct steps *steps); // NULL to set up
};

static bool read_options(struct ctl *ctl, int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"address", required_argument, NULL, 'a'}, {"gateway", required_argument, NULL, 'g'},
        {"cores", required_argument, NULL, 'c'},   {"memory", required_argument, NULL, 'm'},
        {"dry-run", no_argument, NULL, 'n'},       {"undo", no_argument, NULL, 'u'},
        {"boot", no_argument, NULL, 'b'},          {0},
    };
    for (int option; (option = ctl_option(ctl, argc, argv, "", options)) != -1;) {
        if (option == '?')
            return false;
        if (option == 'n')
            request->is_dry = true;
        else if (option == 'u' || option == 'b')
            request->action = option == 'u' ? appliance_undo : appliance_boot;
        else
            *(option == 'a'   ? &request->wish.address
              : option == 'g' ? &request->wish.gateway
              : option == 'c' ? &request->wish.cores
                              : &request->wish.memory) = optarg;
    }
    return true;
}

static enum ctl_exit run_setup(struct ctl *ctl, int argc, char **argv)
{
    struct request request = {0};
    if (argc == 1)
        return list_nics(ctl);
    if (!read_options(ctl, argc, argv, &request))
        return CTL_USAGE;
    if (request.action == NULL)
        request.wish.nic = argv[optind++];
    if (optind < argc)
        return ctl_fail(ctl, CTL_USAGE, "unexpected '%s'", argv[optind]);
    if (request.action == NULL && (request.wish.nic == NULL || request.wish.address == NULL))
        return ctl_fail(ctl, CTL_USAGE, "name a NIC and its --address; shrikectl setup lists NICs");
    const struct appliance_wish *wish = &request.wish;
    if (request.action != NULL && (wish->address || wish->gateway || wish->cores || wish->memory))
        return ctl_fail(ctl, CTL_USAGE, "--undo and --boot take no settings");
    if (geteuid() != 0)
        return ctl_fail(ctl, CTL_FAILED, "setup needs root; use sudo");

    struct steps steps = {.is_dry = request.is_dry, .said = ctl->json ? json_array() : NULL};
    bool is_done =
        request.action ? request.action(&steps) : appliance_set_up(&request.wish, &steps);
    json_t *result = json_pack("{s:b, s:o*}", "dry_run", steps.is_dry, "steps", steps.said);
    if (is_done && ctl->json)
        ctl_print_json(result);
    json_decref(result);
    return is_done ? CTL_OK : ctl_fail(ctl, CTL_FAILED, "%s", steps.failure.text);
}

const struct ctl_command setup_command = {
    "setup", "Gives the installed node a NIC, huge pages and cores, and starts it.",
    "Usage: shrikectl setup\n"
    "       shrikectl setup NIC --address CIDR [OPTIONS]\n"
    "       shrikectl setup --undo [--dry-run]\n\n"
    "Alone, it lists the NICs. NIC is a PCI address or an interface's name. It refuses one that\n"
    "the kernel is using. The node then starts at every boot.\n\n"
    "  --address CIDR  The node's address, such as 10.0.0.5/24.\n"
    "  --gateway IP    The router for clients in other subnets.\n"
    "  --cores CPUS    The default is the isolated cores of the NIC's NUMA node, or else all\n"
    "                  of its cores but CPU 0.\n"
    "  --memory SIZE   The default is three quarters of that NUMA node's.\n"
    "  --dry-run       Say what would be done, and change nothing.\n"
    "  --undo          Stop the node, and put the NIC, the huge pages and the settings back.\n"
    "  --boot          Take the NIC and the huge pages again, as shrike-nic.service does.\n",
    run_setup};
