#include "drivers/dpdk_driver.h"

#include <sys/param.h>

#include <rte_ethdev.h>

#include "drivers/dpdk_transport.h"
#include "drivers/eal.h"
#include "drivers/private_link.h"
#include "drivers/system_memory.h"

// A frame on veth costs the same whatever it carries, so the link's frames are as large as
// af_xdp's can be.
#define PRIVATE_LINK_MTU 3400
// Without preferred busy polling, an empty poll makes no system call.
#define PRIVATE_XDP_DEVICE "net_af_xdp0,iface=" PRIVATE_LINK_PORT_END ",busy_budget=0"
#define PRIVATE_PACKET_DEVICE "net_af_packet0,iface=" PRIVATE_LINK_PORT_END
#define MAX_PLANS 2

_Static_assert(SETTINGS_MAX_SUBNETS <= NET_MAX_SUBNETS, "the stack takes every subnet");

struct dpdk_driver {
    struct driver driver;
    bool has_link;
    bool has_eal;
    bool has_port;
    unsigned ready_count;
    struct private_link link;
    struct port port;
    struct dpdk_transport cores[SETTINGS_MAX_CORES];
};

static struct net_config net_config_of(const struct dpdk_options *options)
{
    // A hash spreads connections only about evenly.
    size_t connections = howmany(options->max_streams, options->cores.count);
    connections = MIN(options->max_streams, connections + connections / 8 + 128);
    struct subnet local = options->device ? options->address : private_link_address();
    struct net_config config = {
        .vlan = options->vlan,
        .mtu = options->device ? RTE_ETHER_MTU : PRIVATE_LINK_MTU,
        .is_local = options->device == NULL,
        .local = {local.address, local.prefix},
        .gateway = options->gateway,
        .tcp_port = options->listen_port,
        .udp_port = options->udp_port,
        .udp_source_count = options->udp_sources.count,
        .max_connections = (uint32_t)connections,
        .reassembly_frames = (uint32_t)MIN(MAX(connections / 8, 256), 1024),
    };
    if (options->own_streams != 0)
        config.lent_connections = connections - MIN(connections, options->own_streams);
    if (options->mtu != 0)
        config.mtu = options->mtu;
    for (unsigned i = 0; i < config.udp_source_count; i++) {
        struct subnet source = options->udp_sources.subnets[i];
        source.address.s_addr &= subnet_mask(source);
        config.udp_sources[i] = (struct net_subnet){source.address, source.prefix};
    }
    return config;
}

// The devices to try, in order. Returns their number; 0 if it fails.
static unsigned plans_make(struct port_plan plans[MAX_PLANS], const struct dpdk_options *options,
                           const struct net_config *config, struct failure *failure)
{
    const char *devices[MAX_PLANS] = {options->device};
    if (options->device == NULL) {
        devices[0] = PRIVATE_XDP_DEVICE;
        devices[1] = PRIVATE_PACKET_DEVICE;
    }
    unsigned stack_frames = NET_HELD_FRAMES + config->reassembly_frames + PORT_CACHE_FRAMES * 3 / 2;
    unsigned count = 0;
    for (unsigned i = 0; i < MAX_PLANS && devices[i] != NULL; i++)
        count += port_plan_make(&plans[count], devices[i], config, options->cores.count,
                                stack_frames, failure);
    return count;
}

static bool eal_start_for(const struct port_plan *plans, unsigned plan_count,
                          const struct dpdk_options *options, const struct net_config *config,
                          struct failure *failure)
{
    size_t port_size = 0;
    for (unsigned i = 0; i < plan_count; i++)
        port_size = MAX(port_size, port_plan_heap_size(&plans[i]));
    size_t core_size = net_memory_size(config) + (size_t)rte_ring_get_memsize(DPDK_INBOX_SIZE);
    struct eal_options eal = {
        .cpu = options->cores.cpus[0],
        .pci_device = plans[0].is_pci ? plans[0].device : NULL,
        .heap_size = port_size + options->cores.count * core_size,
        .has_telemetry = options->has_telemetry,
        .verbose = options->verbose,
    };
    // Half as much again, because each large allocation is rounded up to whole pages.
    eal.uses_huge_pages = memory_free_huge() >= eal.heap_size + eal.heap_size / 2;
    return eal_start(&eal, failure);
}

static int on_link_change(uint16_t port_id, enum rte_eth_event_type type, void *context,
                          void *detail)
{
    (void)port_id;
    (void)type;
    (void)detail;
    struct dpdk_transport *first = context;
    first->link_changed = true;
    sleeper_wake(&first->sleeper);
    return 0;
}

static bool driver_open(struct dpdk_driver *self, const struct dpdk_options *options,
                        struct failure *failure)
{
    struct net_config config = net_config_of(options);
    self->driver.endpoint.v4 = (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons(options->listen_port),
        .sin_addr = config.local.address,
    };
    if (options->device == NULL) {
        self->has_link = private_link_create(&self->link, config.mtu, failure);
        if (!self->has_link)
            return false;
    }
    struct port_plan plans[MAX_PLANS];
    unsigned plan_count = plans_make(plans, options, &config, failure);
    self->has_eal = plan_count > 0 && eal_start_for(plans, plan_count, options, &config, failure);
    for (unsigned i = 0; self->has_eal && !self->has_port && i < plan_count; i++) {
        self->has_port = port_open(&self->port, &plans[i], failure);
        self->driver.late_memory = plans[i].kind->late_memory;
    }
    if (!self->has_port)
        return false;
    self->driver.lent_memory = options->cores.count * net_lent_size(&config);
    self->driver.capture = capture_create(options->cores.count);
    self->driver.late_memory += capture_memory_size(options->cores.count);

    for (unsigned core = 0; core < options->cores.count; core++) {
        struct dpdk_transport *transport = &self->cores[self->ready_count++];
        transport->port = &self->port;
        transport->capture = self->driver.capture;
        transport->siblings = self->cores;
        transport->core = core;
        transport->core_count = options->cores.count;
        if (!dpdk_transport_init(transport, config, failure))
            return false;
        self->driver.transports[core] = &transport->transport;
    }
    rte_eth_dev_callback_register(self->port.id, RTE_ETH_EVENT_INTR_LSC, on_link_change,
                                  self->cores);
    eal_trim();
    return true;
}

// With an lcore ID, a thread has its own cache of mbufs.
static void dpdk_driver_attach(struct driver *driver, unsigned core)
{
    (void)driver;
    (void)core;
    CHECK(rte_thread_register() == 0);
}

static bool dpdk_driver_tend(struct driver *driver, struct failure *failure)
{
    return port_tend(&CONTAINER_OF(driver, struct dpdk_driver, driver)->port, failure);
}

static bool dpdk_driver_link_is_up(struct driver *driver)
{
    return port_link_is_up(&CONTAINER_OF(driver, struct dpdk_driver, driver)->port);
}

static void dpdk_driver_destroy(struct driver *driver)
{
    struct dpdk_driver *self = CONTAINER_OF(driver, struct dpdk_driver, driver);
    if (self->has_port)
        rte_eth_dev_callback_unregister(self->port.id, RTE_ETH_EVENT_INTR_LSC, on_link_change,
                                        self->cores);
    for (unsigned core = 0; core < self->ready_count; core++)
        dpdk_transport_destroy(&self->cores[core]);
    if (self->driver.capture != NULL)
        capture_destroy(self->driver.capture);

    // Drivers complain of ordinary things while they stop.
    struct log_trap trap;
    log_trap_begin(&trap);
    if (self->has_port)
        port_close(&self->port);
    // After a memif port, the EAL ends with the process. It leaves nothing behind.
    if (self->has_eal && !self->port.has_guard)
        eal_stop();
    log_trap_end(&trap, NULL);
    if (self->has_port && self->port.lost_frames > 0)
        fprintf(stderr, "shrike: %u packet buffers leaked\n", self->port.lost_frames);
    if (self->has_link)
        private_link_destroy(&self->link);
    free(self);
}

struct driver *dpdk_driver_create(const struct dpdk_options *options, struct failure *failure)
{
    if (!driver_check_cores(&options->cores, failure))
        return NULL;
    struct dpdk_driver *self = aligned_alloc(CACHE_LINE, sizeof(*self));
    CHECK(self != NULL);
    memset(self, 0, sizeof(*self));
    self->driver.cores = options->cores;
    self->driver.max_streams = options->max_streams;
    self->driver.attach = dpdk_driver_attach;
    self->driver.tend = dpdk_driver_tend;
    self->driver.link_is_up = dpdk_driver_link_is_up;
    self->driver.destroy = dpdk_driver_destroy;

    struct log_trap trap;
    if (!options->verbose)
        log_trap_begin(&trap);
    bool is_open = driver_open(self, options, failure);
    if (!options->verbose)
        log_trap_end(&trap, is_open ? NULL : failure);
    if (is_open)
        return &self->driver;
    dpdk_driver_destroy(&self->driver);
    return NULL;
}
