#include "control/host/nic.h"

#include <fnmatch.h>
#include <glob.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEVICES "/sys/bus/pci/devices"
#define ETHERNET_CLASS 0x0200
#define BRIDGE_CLASS 0x0604

static int64_t device_class(const char *pci)
{
    return sysfs_number(DEVICES "/%s/class", pci) >> 8;
}

// Whether a line of one of the kernel's tables matches the pattern around an interface's name.
static bool table_has(const char *path, const char *before, const char *interface,
                      const char *after)
{
    char pattern[128];
    snprintf(pattern, sizeof(pattern), "%s%s%s", before, interface, after);
    bool is_found = false;
    FILE *file = fopen(path, "re");
    for (char line[256]; file != NULL && !is_found && fgets(line, sizeof(line), file) != NULL;)
        is_found = fnmatch(pattern, line, 0) == 0;
    if (file != NULL)
        fclose(file);
    return is_found;
}

static bool has_default_route(const char *interface)
{
    return table_has("/proc/net/route", "", interface, "\t00000000\t*") ||
           table_has("/proc/net/ipv6_route", "00000000000000000000000000000000 00 * ", interface,
                     "\n");
}

// A link-local IPv6 address does not count: every interface that is up has one.
static bool find_address(const char *interface, char text[NI_MAXHOST])
{
    struct ifaddrs *all;
    CHECK(getifaddrs(&all) == 0);
    bool is_found = false;
    size_t length = strlen(interface);
    for (const struct ifaddrs *one = all; one != NULL && !is_found; one = one->ifa_next) {
        is_found = strncmp(one->ifa_name, interface, length) == 0 &&
                   strchr(":", one->ifa_name[length]) != NULL && one->ifa_addr != NULL &&
                   getnameinfo(one->ifa_addr, sizeof(struct sockaddr_in6), text, NI_MAXHOST, NULL,
                               0, NI_NUMERICHOST) == 0 &&
                   strncmp(text, "fe80:", strlen("fe80:")) != 0;
    }
    freeifaddrs(all);
    return is_found;
}

static void note_use(struct nic *nic, const char *folder)
{
    const char *interface = basename(folder);
    char pattern[SYSFS_TEXT_SIZE];
    char address[NI_MAXHOST];
    snprintf(pattern, sizeof(pattern), "%s/upper_*", folder);
    glob_t uppers;
    if (glob(pattern, 0, NULL, &uppers) == 0)
        snprintf(nic->use, sizeof(nic->use), "carries %s",
                 basename(uppers.gl_pathv[0]) + strlen("upper_"));
    else if (has_default_route(interface))
        snprintf(nic->use, sizeof(nic->use), "carries the default route");
    else if (find_address(interface, address))
        snprintf(nic->use, sizeof(nic->use), "has the address %.64s", address);
    globfree(&uppers);
}

static void nic_read(const char *pci, struct nic *nic)
{
    *nic = (struct nic){.iommu_group = -1};
    snprintf(nic->pci, sizeof(nic->pci), "%s", pci);
    snprintf(nic->model, sizeof(nic->model), "%04x:%04x",
             (uint16_t)sysfs_number(DEVICES "/%s/vendor", pci),
             (uint16_t)sysfs_number(DEVICES "/%s/device", pci));
    sysfs_link(nic->driver, DEVICES "/%s/driver", pci);
    int64_t numa_node = sysfs_number(DEVICES "/%s/numa_node", pci);
    nic->numa_node = numa_node > 0 ? (int)numa_node : 0;
    char text[SYSFS_TEXT_SIZE];
    sysfs_link(text, DEVICES "/%s/iommu_group", pci);
    if (text[0] != '\0')
        nic->iommu_group = (int)strtol(text, NULL, 10);

    snprintf(text, sizeof(text), DEVICES "/%s/{,virtio*/}net/*", pci);
    glob_t interfaces;
    if (glob(text, GLOB_BRACE, NULL, &interfaces) == 0) {
        snprintf(nic->interface, sizeof(nic->interface), "%s", basename(interfaces.gl_pathv[0]));
        for (size_t i = 0; i < interfaces.gl_pathc; i++)
            note_use(nic, interfaces.gl_pathv[i]);
    } else if (nic->driver[0] != '\0' && strcmp(nic->driver, NIC_DPDK_DRIVER) != 0) {
        snprintf(nic->use, sizeof(nic->use), "is held by another network namespace or program");
    }
    globfree(&interfaces);
    // They would go with its driver, whoever is using them.
    if (!nic_is_bifurcated(nic) && sysfs_number(DEVICES "/%s/sriov_numvfs", pci) > 0)
        snprintf(nic->use, sizeof(nic->use), "has virtual functions");
}

void nics_visit(void (*visit)(void *context, const struct nic *nic), void *context)
{
    glob_t devices;
    glob(DEVICES "/*", 0, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc; i++) {
        const char *pci = basename(devices.gl_pathv[i]);
        if (device_class(pci) == ETHERNET_CLASS) {
            struct nic nic;
            nic_read(pci, &nic);
            visit(context, &nic);
        }
    }
    globfree(&devices);
}

struct search {
    const char *name;
    struct nic *found;
};

static void compare(void *context, const struct nic *nic)
{
    struct search *search = context;
    // Only the first domain may be left out, since the others repeat its numbers.
    size_t domain = strlen("0000:");
    const char *without_domain = nic->pci + (strncmp(nic->pci, "0000:", domain) == 0 ? domain : 0);
    if (strcasecmp(search->name, nic->pci) == 0 || strcasecmp(search->name, without_domain) == 0 ||
        (nic->interface[0] != '\0' && strcmp(search->name, nic->interface) == 0))
        *search->found = *nic;
}

bool nic_find(const char *name, struct nic *nic, struct failure *failure)
{
    nic->pci[0] = '\0';
    nics_visit(compare, &(struct search){name, nic});
    return nic->pci[0] != '\0' ||
           fail_with(failure, "there is no PCI NIC '%s'; shrikectl setup lists them", name);
}

bool nic_is_bifurcated(const struct nic *nic)
{
    return strcmp(nic->driver, "mlx5_core") == 0;
}

bool nic_check_isolation(const struct nic *nic, struct failure *failure)
{
    if (nic->iommu_group < 0)
        return fail_with(failure, "the IOMMU is off; turn on VT-d or AMD-Vi in the firmware, and "
                                  "boot with intel_iommu=on on Intel");
    char text[SYSFS_TEXT_SIZE];
    snprintf(text, sizeof(text), DEVICES "/%s/iommu_group/devices/*", nic->pci);
    glob_t group;
    glob(text, 0, NULL, &group);
    bool is_alone = true;
    for (size_t i = 0; is_alone && i < group.gl_pathc; i++) {
        const char *pci = basename(group.gl_pathv[i]);
        sysfs_link(text, DEVICES "/%s/driver", pci);
        if (strcmp(pci, nic->pci) != 0 && device_class(pci) != BRIDGE_CLASS && text[0] != '\0' &&
            strcmp(text, NIC_DPDK_DRIVER) != 0)
            is_alone = fail_with(failure,
                                 "%s shares its IOMMU group with %s, which %s drives; unbind that "
                                 "one, or use a slot with ACS",
                                 nic->pci, pci, text);
    }
    globfree(&group);
    return is_alone;
}

// The kernel's ice limps on without its packet-processing profile, but DPDK's refuses the NIC. The
// name may have the NIC's serial number in it, and the file may be compressed.
bool nic_check_firmware(const struct nic *nic, const char *folder, struct failure *failure)
{
    if (strcmp(nic->driver, "ice") != 0)
        return true;
    char pattern[SYSFS_TEXT_SIZE];
    snprintf(pattern, sizeof(pattern), "%s/{,updates/}intel/ice/ddp/ice{,-????????????????}.pkg*",
             folder);
    glob_t files;
    bool is_found = glob(pattern, GLOB_BRACE, NULL, &files) == 0;
    globfree(&files);
    return is_found ||
           fail_with(failure, "%s needs %s/intel/ice/ddp/ice.pkg; install firmware-misc-nonfree",
                     nic->pci, folder);
}
