#include "drivers/private_link.h"

#include <errno.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/ip.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/un.h>
#include <unistd.h>

#define KERNEL_END "shrike0"
#define KERNEL_ADDRESS 0x7f4d0001 // 127.77.0.1
#define PORT_ADDRESS 0x7f4d0002
#define PREFIX 30
// The stack ends each train of segments with a PSH, so this is only a backstop. A timer that is due
// before the kernel's next tick would cost more to set than joining saves.
#define JOIN_TIMEOUT_NS "20000000"

struct request {
    _Alignas(struct nlmsghdr) char buffer[1024];
};

static struct nlmsghdr *request_begin(struct request *request, uint16_t type, uint16_t flags)
{
    *request = (struct request){0};
    struct nlmsghdr *message = mnl_nlmsg_put_header(request->buffer);
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return message;
}

// False, with errno set, unless the kernel agrees.
static bool request_send(const struct nlmsghdr *message)
{
    struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (netlink == NULL)
        return false;
    _Alignas(struct nlmsghdr) char reply[4096];
    ssize_t length = mnl_socket_sendto(netlink, message, message->nlmsg_len);
    if (length > 0)
        length = mnl_socket_recvfrom(netlink, reply, sizeof(reply));
    bool agreed = length > 0 && mnl_cb_run(reply, (size_t)length, 0, 0, NULL, NULL) != MNL_CB_ERROR;
    int error = errno;
    mnl_socket_close(netlink);
    errno = error;
    return agreed;
}

static void put_link(struct nlmsghdr *message, const char *name, unsigned flags)
{
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(message, sizeof(*link));
    link->ifi_flags = link->ifi_change = flags;
    mnl_attr_put_strz(message, IFLA_IFNAME, name);
}

static void put_new_end(struct nlmsghdr *message, const char *name, uint8_t host, uint16_t mtu)
{
    put_link(message, name, 0);
    // An address of our own choice, since udev replaces random ones after we have read them.
    const uint8_t mac[] = {0x02, 0, 127, 77, 0, host};
    mnl_attr_put(message, IFLA_ADDRESS, sizeof(mac), mac);
    mnl_attr_put_u32(message, IFLA_MTU, mtu);
    mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, 1);
    mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, 1);
}

static bool pair_add(uint16_t mtu)
{
    struct request request;
    struct nlmsghdr *message = request_begin(&request, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
    put_new_end(message, KERNEL_END, 1, mtu);
    struct nlattr *info = mnl_attr_nest_start(message, IFLA_LINKINFO);
    mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(message, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(message, VETH_INFO_PEER);
    put_new_end(message, PRIVATE_LINK_PORT_END, 2, mtu);
    mnl_attr_nest_end(message, peer);
    mnl_attr_nest_end(message, data);
    mnl_attr_nest_end(message, info);
    return request_send(message);
}

// Takes the other end, the address and the route with it.
static bool pair_remove(void)
{
    struct request request;
    struct nlmsghdr *message = request_begin(&request, RTM_DELLINK, 0);
    put_link(message, PRIVATE_LINK_PORT_END, 0);
    return request_send(message) || errno == ENODEV;
}

// Keeps IPv6's chatter out of the port's drop counters. A kernel without IPv6 refuses, harmlessly.
static void end_silence_ipv6(const char *name)
{
    struct request request;
    struct nlmsghdr *message = request_begin(&request, RTM_SETLINK, 0);
    put_link(message, name, 0);
    struct nlattr *families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
    struct nlattr *family = mnl_attr_nest_start(message, AF_INET6);
    mnl_attr_put_u8(message, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(message, family);
    mnl_attr_nest_end(message, families);
    request_send(message);
}

static bool end_raise(const char *name, unsigned flags)
{
    end_silence_ipv6(name);
    struct request request;
    struct nlmsghdr *message = request_begin(&request, RTM_SETLINK, 0);
    put_link(message, name, IFF_UP | flags);
    return request_send(message);
}

// Over netlink, because containers mount /proc/sys read-only.
static bool kernel_end_allow_localnet(void)
{
    struct request request;
    struct nlmsghdr *message = request_begin(&request, RTM_SETLINK, 0);
    put_link(message, KERNEL_END, 0);
    struct nlattr *families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
    struct nlattr *family = mnl_attr_nest_start(message, AF_INET);
    struct nlattr *options = mnl_attr_nest_start(message, IFLA_INET_CONF);
    mnl_attr_put_u32(message, IPV4_DEVCONF_ROUTE_LOCALNET, 1);
    mnl_attr_nest_end(message, options);
    mnl_attr_nest_end(message, family);
    mnl_attr_nest_end(message, families);
    return request_send(message);
}

static bool end_set_offload(int any_socket, const char *name, uint32_t command, bool on)
{
    struct ethtool_value value = {.cmd = command, .data = on};
    struct ifreq request = {.ifr_data = (void *)&value};
    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    return ioctl(any_socket, SIOCETHTOOL, &request) == 0;
}

// With the offload on, veth hands over TCP checksums unfinished.
static bool kernel_end_finish_checksums(int any_socket)
{
    return end_set_offload(any_socket, KERNEL_END, ETHTOOL_STXCSUM, false);
}

// /sys may be read-only, or show another network namespace, so this uses a sysfs of its own that is
// attached nowhere.
static bool kernel_end_set_join_timeout(void)
{
    int context = fsopen("sysfs", FSOPEN_CLOEXEC);
    if (context < 0)
        return false;
    bool exists = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    int root = exists ? fsmount(context, FSMOUNT_CLOEXEC, 0) : -1;
    close(context);
    if (root < 0)
        return false;
    int file = openat(root, "class/net/" KERNEL_END "/gro_flush_timeout", O_WRONLY | O_CLOEXEC);
    close(root);
    if (file < 0)
        return false;
    bool is_set = write(file, JOIN_TIMEOUT_NS, strlen(JOIN_TIMEOUT_NS)) > 0;
    close(file);
    return is_set;
}

// Has the kernel join a long reply's segments (GRO), so that its TCP, which runs on our core, takes
// and acknowledges them as one. They arrive singly, so it has to wait for more, and veth does that
// only for a sender without TSO. Where this is not allowed, the link is merely slower.
static void kernel_end_join_segments(int any_socket)
{
    if (kernel_end_set_join_timeout() &&
        end_set_offload(any_socket, PRIVATE_LINK_PORT_END, ETHTOOL_STSO, false))
        end_set_offload(any_socket, KERNEL_END, ETHTOOL_SGRO, true);
}

static bool kernel_end_add_address(void)
{
    struct request request;
    struct nlmsghdr *message = request_begin(&request, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL);
    struct ifaddrmsg *address = mnl_nlmsg_put_extra_header(message, sizeof(*address));
    *address = (struct ifaddrmsg){
        .ifa_family = AF_INET,
        .ifa_prefixlen = 32,
        .ifa_scope = RT_SCOPE_LINK,
        .ifa_index = if_nametoindex(KERNEL_END),
    };
    mnl_attr_put_u32(message, IFA_LOCAL, htonl(KERNEL_ADDRESS));
    return request_send(message);
}

// Only a route in the local table comes before loopback's own for 127/8.
static bool kernel_end_add_route(void)
{
    struct request request;
    struct nlmsghdr *message = request_begin(&request, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof(*route));
    *route = (struct rtmsg){
        .rtm_family = AF_INET,
        .rtm_dst_len = 32,
        .rtm_table = RT_TABLE_LOCAL,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_LINK,
        .rtm_type = RTN_UNICAST,
    };
    mnl_attr_put_u32(message, RTA_DST, htonl(PORT_ADDRESS));
    mnl_attr_put_u32(message, RTA_PREFSRC, htonl(KERNEL_ADDRESS));
    mnl_attr_put_u32(message, RTA_OIF, if_nametoindex(KERNEL_END));
    return request_send(message);
}

// An abstract socket's name belongs to the network namespace, as the link's does, and the kernel
// frees it however the process ends.
static bool lock_take(int fd)
{
    static const struct sockaddr_un name = {AF_UNIX, "\0shrike-private-link"};
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name.sun_path + 1);
    return bind(fd, (const struct sockaddr *)&name, size) == 0;
}

struct subnet private_link_address(void)
{
    return (struct subnet){{htonl(PORT_ADDRESS)}, PREFIX};
}

bool private_link_create(struct private_link *link, uint16_t mtu, struct failure *failure)
{
    link->lock_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (link->lock_fd < 0)
        return fail_with(failure, "cannot open a socket: %s", strerror(errno));
    if (!lock_take(link->lock_fd)) {
        close(link->lock_fd);
        return fail_with(failure, "another node is running on the private link; stop it, or start "
                                  "this one with --listen 127.0.0.1:6380");
    }
    // The kernel's end comes up last: it then has a carrier, and can send at once.
    if (pair_remove() && pair_add(mtu) && kernel_end_allow_localnet() &&
        kernel_end_finish_checksums(link->lock_fd) && end_raise(PRIVATE_LINK_PORT_END, IFF_NOARP) &&
        end_raise(KERNEL_END, 0) && kernel_end_add_address() && kernel_end_add_route()) {
        kernel_end_join_segments(link->lock_fd);
        return true;
    }

    int error = errno;
    private_link_destroy(link);
    if (error == EPERM)
        return fail_with(failure, "the private link needs root; use sudo, or --listen "
                                  "127.0.0.1:6379, which needs no privileges");
    return fail_with(failure,
                     "cannot make the veth link " KERNEL_END ": %s; use --listen 127.0.0.1:6379",
                     strerror(error));
}

void private_link_destroy(struct private_link *link)
{
    pair_remove();
    close(link->lock_fd);
}
