#include "control/host/appliance.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "control/host/appliance_config.h"
#include "control/host/appliance_record.h"
#include "control/host/topology.h"

#define SERVICE_USER "shrike"
#define MB (UINT64_C(1) << 20)
// The rest is for the system.
#define DEFAULT_MEMORY_PERCENT 75
#define MOST_MEMORY_PERCENT 90
// Each core's store and buffers should have this much.
#define MEMORY_FOR_A_CORE (128 * MB)
#define FIRMWARE_FOLDER "/lib/firmware"
#define RAW_ACCESS_FILE "/run/systemd/system/shrike.service.d/bifurcated.conf"

static bool nic_is_free(const struct nic *nic, struct failure *failure)
{
    if (nic->use[0] != '\0')
        return fail_with(failure, "%s (%s) %s, so it stays with the kernel; choose another NIC",
                         nic->pci, nic->interface[0] ? nic->interface : nic->driver, nic->use);
    return nic_is_bifurcated(nic) || nic_check_isolation(nic, failure);
}

static bool reserve_huge_pages(struct steps *steps, int numa_node, json_int_t count)
{
    return steps_run(steps, "dpdk-hugepages.py --node %d --pagesize 2M --reserve %lldM", numa_node,
                     2 * count);
}

// Such a NIC is reached through raw verbs queues, which take these capabilities.
static bool allow_raw_access(struct steps *steps)
{
    return steps_run(steps, "modprobe mlx5_ib") && steps_run(steps, "udevadm settle") &&
           steps_run(steps, "install -D -m 644 " SHRIKE_DATA "/bifurcated.conf " RAW_ACCESS_FILE) &&
           steps_run(steps, "systemctl daemon-reload");
}

static bool take_machine(const struct appliance_record *record, const struct nic *nic,
                         struct steps *steps)
{
    if (!reserve_huge_pages(steps, record->numa_node, record->huge_pages)) {
        // The kernel keeps what it could get, which may be all of the free memory.
        reserve_huge_pages(steps, record->numa_node, record->huge_pages_before);
        return fail_with(&steps->failure, "cannot reserve the huge pages; lower the memory, or "
                                          "reboot so that it is less fragmented");
    }
    if (nic_is_bifurcated(nic))
        return allow_raw_access(steps);
    return steps_run(steps, "modprobe " NIC_DPDK_DRIVER) &&
           steps_run(steps, "dpdk-devbind.py --force --bind " NIC_DPDK_DRIVER " %s", nic->pci) &&
           steps_run(steps, "udevadm settle") &&
           steps_run(steps, "chown " SERVICE_USER " /dev/vfio/%d", nic->iommu_group);
}

// Checks a value as the node would, and adds it to `settings`.
static bool put_setting(json_t *settings, struct settings *parsed, const char *name,
                        const char *text, struct failure *failure)
{
    struct failure cause;
    if (text != NULL &&
        !setting_parse(setting_find(bytes_of_text(name)), parsed, bytes_of_text(text), &cause))
        return fail_with(failure, "--%s: %s", name, cause.text);
    json_object_set_new(settings, name, text ? json_string(text) : json_null());
    return true;
}

static bool choose_settings(const struct appliance_wish *wish, const struct nic *nic,
                            json_t *settings, struct settings *parsed, struct failure *failure)
{
    uint64_t on_node = node_unreserved_memory(nic->numa_node);
    char text[SETTINGS_MAX_VALUE];
    snprintf(text, sizeof(text), "%" PRIu64 "mb", on_node * DEFAULT_MEMORY_PERCENT / 100 / MB);
    if (!put_setting(settings, parsed, "listen", NULL, failure) ||
        !put_setting(settings, parsed, "device", nic->pci, failure) ||
        !put_setting(settings, parsed, "address", wish->address, failure) ||
        !put_setting(settings, parsed, "gateway", wish->gateway, failure) ||
        !put_setting(settings, parsed, "memory", wish->memory ?: text, failure))
        return false;
    if (parsed->memory > on_node * MOST_MEMORY_PERCENT / 100)
        return fail_with(failure, "--memory: the NIC's NUMA node can spare %" PRIu64 "mb at most",
                         on_node * MOST_MEMORY_PERCENT / 100 / MB);
    parsed->cores = cores_pick(nic->numa_node);
    parsed->cores.count = MIN(parsed->cores.count, MAX(parsed->memory / MEMORY_FOR_A_CORE, 1));
    setting_format(setting_find(BYTES("cores")), parsed, text);
    return put_setting(settings, parsed, "cores", wish->cores ?: text, failure);
}

static bool carry_out(const struct appliance_record *record, const struct nic *nic,
                      json_t *settings, struct steps *steps)
{
    if (!steps->is_dry) {
        if (!appliance_record_write(APPLIANCE_RECORD, record, &steps->failure))
            return false;
        sync();
    }
    // The file goes first: it can refuse the settings, and the node that runs is not yet stopped.
    if (!appliance_config_save(settings, steps)) {
        unlink(APPLIANCE_RECORD);
        return false;
    }
    if (steps_run(steps, "systemctl stop shrike shrike-control") &&
        take_machine(record, nic, steps) && steps_run(steps, "systemctl enable --now shrike"))
        return true;
    struct failure cause = steps->failure;
    return fail_with(&steps->failure,
                     "%s; see journalctl -u shrike, and shrikectl setup --undo to go back",
                     cause.text);
}

bool appliance_set_up(const struct appliance_wish *wish, struct steps *steps)
{
    struct failure *failure = &steps->failure;
    struct nic nic;
    if (!nic_find(wish->nic, &nic, failure) || !nic_is_free(&nic, failure) ||
        !nic_check_firmware(&nic, FIRMWARE_FOLDER, failure))
        return false;
    if (sysfs_exists(APPLIANCE_RECORD))
        return fail_with(failure, "a NIC is set up already; run shrikectl setup --undo first");

    json_t *settings = json_object();
    struct settings parsed = {0};
    struct appliance_record record = {nic.pci, nic.model, nic.driver, .numa_node = nic.numa_node};
    if (choose_settings(wish, &nic, settings, &parsed, failure))
        record.settings_before = appliance_config_prepare(settings, failure);
    record.huge_pages_before = (json_int_t)node_huge_pages(nic.numa_node, "nr");
    record.huge_pages = record.huge_pages_before + (json_int_t)(parsed.memory / HUGE_PAGE_SIZE);
    bool is_done = record.settings_before != NULL && carry_out(&record, &nic, settings, steps);
    json_decref(record.settings_before);
    json_decref(settings);
    return is_done;
}

// Adding a card can renumber the others.
static bool find_recorded(const struct appliance_record *record, struct nic *nic,
                          struct failure *failure)
{
    return nic_find(record->pci, nic, failure) &&
           (strcmp(nic->model, record->model) == 0 ||
            fail_with(failure,
                      "%s is now another device; run shrikectl setup --undo, and set up again",
                      record->pci));
}

bool appliance_boot(struct steps *steps)
{
    struct appliance_record record;
    if (!appliance_record_read(APPLIANCE_RECORD, &record, &steps->failure))
        return false;
    struct nic nic;
    bool is_done = steps_run(steps, "udevadm settle") &&
                   find_recorded(&record, &nic, &steps->failure) &&
                   nic_is_free(&nic, &steps->failure) && take_machine(&record, &nic, steps);
    json_decref(record.file);
    return is_done;
}

static bool return_nic(const struct appliance_record *record, struct steps *steps)
{
    struct nic nic;
    if (!find_recorded(record, &nic, &(struct failure){0}))
        return true;
    if (nic_is_bifurcated(&nic))
        return steps_run(steps, "rm -f " RAW_ACCESS_FILE) &&
               steps_run(steps, "systemctl daemon-reload");
    if (strcmp(nic.driver, record->kernel_driver) == 0)
        return true;
    if (record->kernel_driver[0] == '\0')
        return steps_run(steps, "dpdk-devbind.py --unbind %s", nic.pci);
    return steps_run(steps, "dpdk-devbind.py --bind %s %s", record->kernel_driver, nic.pci);
}

bool appliance_undo(struct steps *steps)
{
    struct appliance_record record;
    if (!appliance_record_read(APPLIANCE_RECORD, &record, &steps->failure))
        return false;
    bool is_done = steps_run(steps, "systemctl disable shrike") &&
                   steps_run(steps, "systemctl stop shrike shrike-control shrike-nic") &&
                   return_nic(&record, steps) &&
                   reserve_huge_pages(steps, record.numa_node, record.huge_pages_before) &&
                   appliance_config_restore(record.settings_before, steps) &&
                   steps_run(steps, "rm " APPLIANCE_RECORD);
    json_decref(record.file);
    return is_done;
}
