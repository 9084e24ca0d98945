#include "control/host/checkup.h"

#include <inttypes.h>
#include <stdarg.h>

#include "api/json_field.h"
#include "api/message.h"
#include "control/host/nic.h"
#include "control/host/topology.h"

// A node's code and stacks are not in huge pages, so a little less than its memory is enough.
#define HUGE_PERCENT_NEEDED 90
#define FRAMES_FOR_EACH_DROP 10000

static void PRINTF_LIKE(5) report(json_t *results, const char *check, const char *verdict,
                                  const char *mend, const char *format, ...)
{
    char found[2 * SYSFS_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(found, sizeof(found), format, arguments);
    va_end(arguments);
    json_array_append_new(results, json_pack("{s:s, s:s, s:o, s:s?}", "check", check, "verdict",
                                             verdict, "found", json_safe_text(bytes_of_text(found)),
                                             "mend", strcmp(verdict, "ok") != 0 ? mend : NULL));
}

static const char *ok_or(bool is_ok, const char *otherwise)
{
    return is_ok ? "ok" : otherwise;
}

static void check_nic(json_t *results, const struct nic *nic)
{
    struct failure failure;
    if (nic_is_bifurcated(nic)) {
        report(results, "driver", "ok", NULL, "%s keeps %s, and needs no IOMMU", nic->pci,
               nic->driver);
        return;
    }
    if (nic_check_isolation(nic, &failure))
        report(results, "iommu", "ok", NULL, "%s is in group %d", nic->pci, nic->iommu_group);
    else
        report(results, "iommu", "fault", failure.text, "%s cannot be isolated", nic->pci);
    report(results, "driver", ok_or(strcmp(nic->driver, NIC_DPDK_DRIVER) == 0, "fault"),
           "bind it to " NIC_DPDK_DRIVER ": systemctl restart shrike-nic, or shrikectl setup",
           "%s is bound to %s", nic->pci, nic->driver[0] != '\0' ? nic->driver : "no driver");
}

static void check_huge_pages(json_t *results, const struct settings *settings, int numa_node,
                             bool is_running)
{
    uint64_t reserved = node_huge_pages(numa_node, "nr");
    uint64_t unused = node_huge_pages(numa_node, "free");
    uint64_t usable = is_running ? reserved : unused;
    char mend[128];
    snprintf(mend, sizeof(mend),
             "dpdk-hugepages.py --node %d --pagesize 2M --reserve %" PRIu64 "M, then restart",
             numa_node, 2 * (reserved - usable + settings->memory / HUGE_PAGE_SIZE));
    bool is_enough = usable * HUGE_PAGE_SIZE >= settings->memory / 100 * HUGE_PERCENT_NEEDED;
    report(results, "huge pages", ok_or(is_enough, "advice"), mend,
           "%" PRIu64 "mb reserved on NUMA node %d and %" PRIu64 "mb of it free, for a memory of "
           "%" PRIu64 "mb",
           2 * reserved, numa_node, 2 * unused, settings->memory >> 20);
}

static void check_cores(json_t *results, const struct settings *settings, const struct nic *nic)
{
    unsigned distant = 0;
    unsigned shared = 0;
    for (unsigned i = 0; i < settings->cores.count; i++) {
        distant += nic != NULL && cpu_numa_node(settings->cores.cpus[i]) != nic->numa_node;
        shared += !cpu_is_isolated(settings->cores.cpus[i]);
    }
    char list[SETTINGS_MAX_VALUE];
    char mend[4 * SETTINGS_MAX_VALUE];
    if (nic != NULL) {
        struct settings better = {.cores = cores_pick(nic->numa_node)};
        setting_format(setting_find(BYTES("cores")), &better, list);
        snprintf(mend, sizeof(mend), "shrikectl config set cores %s, then restart", list);
        report(results, "numa", ok_or(distant == 0, "advice"), mend,
               "%u of %u cores are on the NIC's NUMA node", settings->cores.count - distant,
               settings->cores.count);
    }
    setting_format(setting_find(BYTES("cores")), settings, list);
    snprintf(mend, sizeof(mend), "boot with isolcpus=%s nohz_full=%s rcu_nocbs=%s", list, list,
             list);
    report(results, "isolation", ok_or(shared == 0, "advice"), mend,
           "%u of %u cores are kept from other programs", settings->cores.count - shared,
           settings->cores.count);
}

void checkup_machine(json_t *results, const struct settings *settings, bool is_running)
{
    char name[SETTINGS_MAX_VALUE];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(settings->device, ","), settings->device);
    struct nic nic;
    struct failure failure;
    bool has_nic = false;
    if (strchr(name, ':') == NULL)
        report(results, "driver", "advice", "shrikectl setup gives it one",
               "the node has no PCI NIC");
    else if ((has_nic = nic_find(name, &nic, &failure)))
        check_nic(results, &nic);
    else
        report(results, "driver", "fault", failure.text, "the NIC has gone");
    check_huge_pages(results, settings, cpu_numa_node(settings->cores.cpus[0]), is_running);
    check_cores(results, settings, has_nic ? &nic : NULL);
}

// Counters that point at the machine or its network, rather than at stray frames.
static const struct {
    const char *name;
    const char *mend;
} drops[] = {
    {"port_rx_missed", "the cores fell behind: isolate them, add some, or set busy-poll"},
    {"port_rx_no_buffer", "packet buffers ran out: look for heavy loss in tcp_out_of_order"},
    {"drop_inbox_full", "a core fell behind: isolate the cores, or use a NIC with RSS"},
    {"port_rx_errors", "check the cable, and that the switch's MTU is not above the node's"},
    {"port_tx_errors", "check the cable and the link's speed"},
    {"drop_tcp_checksum", "check the cable; on veth, turn the other end's transmit offload off"},
    {"drop_other_vlan", "set vlan to the switch port's tag"},
    {"drop_arp_address_conflict", "another host has this address; change one of the two"},
    {"drop_tcp_table_full", "raise maxclients, or find who holds connections: shrikectl insight"},
};

void checkup_node(json_t *results, json_t *counters)
{
    report(results, "node", ok_or(counters != NULL, "fault"),
           "systemctl start shrike; journalctl -u shrike says why it stopped",
           counters != NULL ? "the dataplane answers" : "the dataplane does not answer");
    json_t *link = json_object_get(counters, "link_is_up");
    if (link == NULL)
        return;
    report(results, "link", ok_or(json_is_true(link), "fault"),
           "check the cable, the transceiver and the switch's port", "the link is %s",
           json_is_true(link) ? "up" : "down");
    json_t *network = json_object_get(counters, "network");
    json_int_t frames = field_integer(network, "net_frames_received");
    size_t before = json_array_size(results);
    for (size_t i = 0; i < COUNT_OF(drops); i++) {
        json_int_t count = field_integer(network, drops[i].name);
        if (count > frames / FRAMES_FOR_EACH_DROP)
            report(results, "drops", "advice", drops[i].mend,
                   "%s is %lld, with %lld frames received", drops[i].name, count, frames);
    }
    if (json_array_size(results) == before)
        report(results, "drops", "ok", NULL, "none to speak of in %lld frames", frames);
}
