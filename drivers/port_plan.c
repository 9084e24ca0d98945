#include "drivers/port_plan.h"

#include <arpa/inet.h>
#include <libgen.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <rte_mbuf.h>
#include <rte_pci.h>

#define MB ((size_t)1 << 20)
#define PAGE 4096
// Ethernet's header and checksum, and the two VLAN tags that Intel's drivers allow for.
#define FRAME_OVERHEAD 26
// The pool's header and padding around an mbuf.
#define MBUF_OVERHEAD (sizeof(struct rte_mbuf) + 64)
// The kernel's header before each frame in a packet socket's ring.
#define PACKET_HEADER 96
// Frames in the rings between cores, and in a burst.
#define FRAMES_IN_FLIGHT 512
#define DEFAULT_MEMIF_SOCKET "/run/memif.sock"

static const struct port_kind kinds[] = {
    // An mbuf must fit one page. The driver always puts 2,048 of them in the fill ring.
    {"net_af_xdp", true, 3400, 2048, 2048, 2048 + 256, "queue_count", AF_XDP, 0},
    {"net_af_packet", true, 9000, 512, 512, 0, "qpairs", AF_PACKET, 0},
    // Two rings of 2,048 default buffers. The client chooses their size.
    {"net_memif", true, 2000, 1024, 1024, 1024, NULL, 0, 9 * MB},
    {"net_tap", true, 1500, 64, 64, 64, NULL, 0, 0},
    // Ring sizes are powers of two, as the vector paths of Intel's drivers and ena require.
    {"", false, 9000, 1024, 1024, 2048, NULL, 0, 0},
};

// False if the device string has no such driver argument.
static bool argument_find(const char *device, const char *key, char *value, size_t room)
{
    size_t length = strlen(key);
    for (const char *at = device; (at = strchr(at, ',')) != NULL;) {
        at++;
        if (strncmp(at, key, length) == 0 && at[length] == '=') {
            at += length + 1;
            snprintf(value, room, "%.*s", (int)strcspn(at, ","), at);
            return true;
        }
    }
    return false;
}

static unsigned long argument_number(const char *device, const char *key, unsigned long otherwise)
{
    char value[32];
    return argument_find(device, key, value, sizeof(value)) ? strtoul(value, NULL, 10) : otherwise;
}

static bool interface_ask(unsigned long question, struct ifreq *request)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool has_answer = ioctl(fd, question, request) == 0;
    close(fd);
    return has_answer;
}

static bool check_interface(const struct port_plan *plan, struct failure *failure)
{
    struct ifreq request = {0};
    if (!argument_find(plan->device, "iface", request.ifr_name, sizeof(request.ifr_name)))
        return fail_with(failure, "%s needs an interface; add ,iface=NAME to --device", plan->name);
    bool exists = interface_ask(SIOCGIFMTU, &request);
    int mtu = request.ifr_mtu;
    bool is_up = interface_ask(SIOCGIFFLAGS, &request) && (request.ifr_flags & IFF_UP) != 0;
    const char *name = request.ifr_name;
    if (!exists)
        return fail_with(failure, "there is no interface %s; `ip link` lists them", name);
    if (!is_up)
        return fail_with(failure, "%s is down; run `ip link set %s up`", name, name);
    if (mtu < plan->mtu)
        return fail_with(failure, "%s has an MTU of %d; raise it to %u, or use --mtu %d", name, mtu,
                         plan->mtu, mtu);
    return true;
}

// The driver's default ring is short and has no room for jumbo frames.
static bool size_packet_ring(struct port_plan *plan, struct failure *failure)
{
    unsigned long needed = plan->mtu + FRAME_OVERHEAD + PACKET_HEADER;
    unsigned long frame_size = argument_number(plan->device, "framesz", 0);
    if (frame_size == 0) {
        frame_size = rte_align32pow2(needed);
        size_t length = strlen(plan->device);
        if (argument_number(plan->device, "blocksz", 0) == 0 &&
            argument_number(plan->device, "framecnt", 0) == 0)
            snprintf(plan->device + length, sizeof(plan->device) - length,
                     ",framesz=%lu,blocksz=%lu,framecnt=%lu", frame_size, MAX(frame_size, PAGE),
                     MAX(4 * MB / frame_size, 512));
        else
            frame_size = 2048;
    }
    if (frame_size < needed || frame_size > 16384)
        return fail_with(failure, "%s needs a framesz of %lu to 16384 for this MTU", plan->name,
                         needed);
    plan->frame_room = (uint16_t)(RTE_PKTMBUF_HEADROOM + frame_size);
    return true;
}

static bool size_frames(struct port_plan *plan, struct failure *failure)
{
    if (plan->mtu > plan->kind->max_mtu)
        return port_plan_fail_mtu(plan, plan->kind->max_mtu, failure);
    if (plan->kind->socket_family == AF_PACKET)
        return size_packet_ring(plan, failure);
    unsigned frame = plan->mtu + FRAME_OVERHEAD;
    // XDP keeps 256 bytes before a frame. Hardware takes buffer sizes in whole kilobytes.
    if (plan->kind->socket_family == AF_XDP)
        frame = roundup(frame + 256, 64);
    else
        frame = roundup(frame, 1024);
    plan->frame_room = (uint16_t)(RTE_PKTMBUF_HEADROOM + MAX(frame, RTE_MBUF_DEFAULT_DATAROOM));
    return true;
}

static bool count_queues(struct port_plan *plan, struct failure *failure)
{
    const struct port_kind *kind = plan->kind;
    plan->queue_count = kind->is_software ? 1 : plan->core_count;
    if (kind->queue_argument == NULL)
        return true;
    unsigned long count = argument_number(plan->device, kind->queue_argument, 1);
    if (count < 1 || count > plan->core_count)
        return fail_with(failure, "each queue needs a core; use %s=1 to %u, or more --cores",
                         kind->queue_argument, plan->core_count);
    plan->queue_count = (unsigned)count;
    return true;
}

static bool identify(struct port_plan *plan, struct failure *failure)
{
    plan->kind = kinds;
    while (strncmp(plan->name, plan->kind->prefix, strlen(plan->kind->prefix)) != 0)
        plan->kind++;

    struct rte_pci_addr address;
    plan->is_pci = rte_pci_addr_parse(plan->name, &address) == 0;
    char role[16] = "";
    argument_find(plan->device, "role", role, sizeof(role));
    bool is_memif = strcmp(plan->kind->prefix, "net_memif") == 0;
    if (is_memif &&
        !argument_find(plan->device, "socket", plan->memif_socket, sizeof(plan->memif_socket)))
        strcpy(plan->memif_socket, DEFAULT_MEMIF_SOCKET);
    plan->awaits_link = plan->is_pci || (is_memif && strcmp(role, "server") != 0);
    if (plan->is_pci) {
        rte_pci_device_name(&address, plan->name, sizeof(plan->name));
        char path[128];
        snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s", plan->name);
        if (access(path, F_OK) != 0)
            return fail_with(failure, "there is no PCI device %s; `dpdk-devbind.py -s` lists them",
                             plan->name);
    } else if (if_nametoindex(plan->name) != 0) {
        return fail_with(failure,
                         "%s is a kernel interface; give its PCI address, or --device "
                         "net_af_xdp0,iface=%s",
                         plan->name, plan->name);
    }
    return plan->kind->socket_family == 0 || check_interface(plan, failure);
}

bool port_plan_make(struct port_plan *plan, const char *device, const struct net_config *stack,
                    unsigned core_count, unsigned stack_frames, struct failure *failure)
{
    *plan = (struct port_plan){.address = stack->local.address,
                               .vlan = stack->vlan,
                               .mtu = stack->mtu,
                               .core_count = core_count};
    snprintf(plan->device, sizeof(plan->device), "%s", device);
    snprintf(plan->name, sizeof(plan->name), "%.*s", (int)strcspn(device, ","), device);
    if (!identify(plan, failure) || !size_frames(plan, failure) || !count_queues(plan, failure))
        return false;
    plan->frame_count =
        plan->queue_count * plan->kind->held_frames + core_count * stack_frames + FRAMES_IN_FLIGHT;
    return true;
}

size_t port_plan_heap_size(const struct port_plan *plan)
{
    size_t each = plan->frame_room + MBUF_OVERHEAD;
    size_t driver = MB;
    if (!plan->kind->is_software) {
        // For DMA, an mbuf is kept from straddling two pages.
        each = roundup(each, PAGE);
        driver = (16 + plan->queue_count) * MB;
    }
    // The pool's ring has up to two pointers for each mbuf, and its caches take over a megabyte.
    return plan->frame_count * (each + 2 * sizeof(void *)) + 2 * MB + driver;
}

bool port_plan_check_sharing(const struct port_plan *plan, unsigned interface,
                             struct failure *failure)
{
    struct ifreq request = {0};
    if (!plan->is_pci || if_indextoname(interface, request.ifr_name) == NULL ||
        !interface_ask(SIOCGIFADDR, &request))
        return true;
    struct in_addr address = ((struct sockaddr_in *)&request.ifr_addr)->sin_addr;
    char text[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &address, text, sizeof(text));
    return address.s_addr == plan->address.s_addr ||
           fail_with(failure,
                     "%s is also the kernel's %s, and its address %s would be cut off; choose "
                     "another NIC, or run `ip address flush dev %s`",
                     plan->name, request.ifr_name, text, request.ifr_name);
}

bool port_plan_fail_mtu(const struct port_plan *plan, unsigned most, struct failure *failure)
{
    return fail_with(failure, "%s carries an MTU of %u at most; lower --mtu", plan->name, most);
}

bool port_plan_fail_probe(const struct port_plan *plan, struct failure *failure)
{
    const char *name = plan->name;
    if (!plan->is_pci)
        return fail_with(failure,
                         "cannot open the device %s; check its name and arguments, and that this "
                         "process has root's privileges",
                         name);
    char path[128];
    char target[256] = "no driver";
    snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/driver", name);
    ssize_t length = readlink(path, target, sizeof(target) - 1);
    if (length > 0)
        target[length] = '\0';
    const char *bound = basename(target);
    // Mellanox's ports are bifurcated: they stay with their kernel driver.
    if (strncmp(bound, "mlx", strlen("mlx")) == 0)
        return fail_with(
            failure,
            "cannot open %s; check that the module %.4s_ib is loaded, that librte-net-%.4s is "
            "installed, and that this process has CAP_NET_RAW and CAP_NET_ADMIN",
            name, bound, bound);
    if (strcmp(bound, "vfio-pci") != 0 && strstr(bound, "uio") == NULL)
        return fail_with(failure, "%s is bound to %s; run `dpdk-devbind.py -b vfio-pci %s`", name,
                         bound, name);
    return fail_with(failure,
                     "cannot open %s; %scheck that no other process has it, that the IOMMU is on, "
                     "and that its librte-net package is installed (for ice, also ice.pkg)",
                     name, geteuid() != 0 ? "use sudo, or " : "");
}
