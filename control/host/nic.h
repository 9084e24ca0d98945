// The machine's PCI network devices, and whether the kernel is using them.
#pragma once

#include <net/if.h>

#include "base/failure.h"
#include "control/host/sysfs.h"

#define NIC_DPDK_DRIVER "vfio-pci"

struct nic {
    char pci[16];
    char model[16];               // vendor:device
    char driver[SYSFS_TEXT_SIZE]; // empty for none
    char interface[IF_NAMESIZE];  // the first; empty for none
    char use[128];                // why it must stay with the kernel; empty if it is free
    int numa_node;                // 0 on a machine that has none
    int iommu_group;              // -1 with no IOMMU
};

void nics_visit(void (*visit)(void *context, const struct nic *nic), void *context);
// By PCI address or interface name.
bool nic_find(const char *name, struct nic *nic, struct failure *failure);

// Such a NIC keeps its kernel driver, and needs no IOMMU.
bool nic_is_bifurcated(const struct nic *nic);
// Whether vfio-pci can have it: there is an IOMMU, and nothing else in its group has a driver.
bool nic_check_isolation(const struct nic *nic, struct failure *failure);
// Whether `folder` has what DPDK will load for it. Only a NIC with its kernel driver can fail.
bool nic_check_firmware(const struct nic *nic, const char *folder, struct failure *failure);
