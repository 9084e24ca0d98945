#include "drivers/port.h"

#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf_pool_ops.h>
#include <rte_timer.h>

#include "drivers/port_config.h"

#define LINK_WAIT_STEPS 500
#define LINK_WAIT_STEP_US 10000
#define FILES_TO_SEARCH 1024
#define XDP_FILL_FRAMES 2048

static bool port_fail(const struct port_plan *plan, const char *step, int error,
                      struct failure *failure)
{
    return fail_with(failure, "cannot %s %s: %s; --verbose shows DPDK's log", step, plan->name,
                     rte_strerror(abs(error)));
}

static bool port_configure(struct port *port, const struct port_plan *plan,
                           struct port_config *config, struct failure *failure)
{
    struct rte_eth_dev_info info;
    int error = rte_eth_dev_info_get(port->id, &info);
    if (error != 0)
        return port_fail(plan, "query", error, failure);
    port->device = info.device;
    net_steering_init(&port->steering, plan->core_count, 0);
    if (!port_plan_check_sharing(plan, info.if_index, failure) ||
        !port_config_make(config, plan, &info, &port->steering, failure))
        return false;
    port->queue_count = config->queue_count;
    port->rx_checksum_offload = (config->device.rxmode.offloads & RTE_ETH_RX_OFFLOAD_CHECKSUM) != 0;
    port->tx_checksum_offload =
        (config->device.txmode.offloads & RTE_ETH_TX_OFFLOAD_TCP_CKSUM) != 0;
    port->counts_drops_by_queue = config->quirks->blocks_when_full;

    error = rte_eth_dev_configure(port->id, port->queue_count, port->queue_count, &config->device);
    if (error == 0 && config->quirks->ignores_mtu)
        error = rte_eth_dev_set_mtu(port->id, plan->mtu);
    return error == 0 || port_fail(plan, "configure", error, failure);
}

static bool pool_create(struct port *port, const struct port_plan *plan, struct failure *failure)
{
    // af_xdp takes the pool to be one array, with no gaps at page boundaries.
    unsigned flags = plan->kind->is_software ? RTE_MEMPOOL_F_NO_IOVA_CONTIG : 0;
    port->pool = rte_mempool_create_empty(
        "frames", plan->frame_count, sizeof(struct rte_mbuf) + plan->frame_room, PORT_CACHE_FRAMES,
        sizeof(struct rte_pktmbuf_pool_private), port->numa_node, flags | RTE_MEMPOOL_F_NO_SPREAD);
    if (port->pool == NULL)
        return port_fail(plan, "make buffers for", rte_errno, failure);
    int error = rte_mempool_set_ops_byname(port->pool, rte_mbuf_best_mempool_ops(), NULL);
    rte_pktmbuf_pool_init(port->pool, NULL);
    if (error == 0)
        error = rte_mempool_populate_default(port->pool);
    if (error < 0)
        return port_fail(plan, "make buffers for", error, failure);
    rte_mempool_obj_iter(port->pool, rte_pktmbuf_init, NULL);
    return true;
}

static bool queues_set_up(struct port *port, const struct port_plan *plan,
                          const struct port_config *config, struct failure *failure)
{
    uint16_t rx_size = plan->kind->rx_descriptors;
    uint16_t tx_size = plan->kind->tx_descriptors;
    int error = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_size, &tx_size);
    for (uint16_t queue = 0; error == 0 && queue < port->queue_count; queue++) {
        error = rte_eth_rx_queue_setup(port->id, queue, rx_size, port->numa_node, &config->rx_queue,
                                       port->pool);
        if (error == 0)
            error = rte_eth_tx_queue_setup(port->id, queue, tx_size, port->numa_node, NULL);
        pthread_mutex_init(&port->queues[queue].transmit_lock, NULL);
        port->queues[queue].is_shared = (unsigned)queue + port->queue_count < plan->core_count;
    }
    return error == 0 || port_fail(plan, "set up the queues of", error, failure);
}

// Cores check who owns each frame, so a port that refuses the table is only slower.
static void rss_table_program(struct port *port)
{
    // mlx5 and vmxnet3 know their table's size only once they have started.
    struct rte_eth_dev_info info;
    struct port_table table;
    if (rte_eth_dev_info_get(port->id, &info) == 0 &&
        port_table_make(&table, info.reta_size, port->queue_count, &port->steering))
        rte_eth_dev_rss_reta_update(port->id, table.groups, info.reta_size);
}

// af_xdp and af_packet offer no interrupts, but a core can sleep on the socket that they opened.
static int socket_find(int family)
{
    for (int fd = 0; fd < FILES_TO_SEARCH; fd++) {
        int found = 0;
        if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &found, &(socklen_t){sizeof(found)}) == 0 &&
            found == family)
            return fd;
    }
    return -1;
}

bool port_link_is_up(const struct port *port)
{
    struct rte_eth_link link;
    return rte_eth_link_get_nowait(port->id, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

static int on_loss(UNUSED uint16_t port_id, UNUSED enum rte_eth_event_type type, void *port,
                   UNUSED void *detail)
{
    ((struct port *)port)->is_lost = true;
    return 0;
}

static bool port_start(struct port *port, const struct port_plan *plan,
                       const struct port_config *config, struct failure *failure)
{
    int error = rte_eth_dev_start(port->id);
    if (error == 0)
        error = rte_eth_macaddr_get(port->id, &port->mac);
    if (error != 0)
        return port_fail(plan, "start", error, failure);
    // No sooner, since iavf resets its device to get more queues.
    rte_eth_dev_callback_register(port->id, RTE_ETH_EVENT_INTR_RESET, on_loss, port);
    rte_eth_dev_callback_register(port->id, RTE_ETH_EVENT_INTR_RMV, on_loss, port);
    if ((config->device.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) != 0)
        error = rte_eth_dev_vlan_filter(port->id, plan->vlan, true);
    if (error != 0)
        return port_fail(plan, "join the VLAN on", error, failure);
    if (config->device.rxmode.mq_mode == RTE_ETH_MQ_RX_RSS)
        rss_table_program(port);
    if (plan->kind->socket_family != 0 && port->queue_count == 1)
        port->input_fd = socket_find(plan->kind->socket_family);
    if (plan->memif_socket[0] != '\0') {
        port->has_guard = memif_guard_start(&port->guard, port->id, plan->memif_socket);
        if (!port->has_guard)
            return port_fail(plan, "watch", errno, failure);
    }
    // A link that stays down is no error: its cable may be plugged in later.
    for (unsigned i = 0; plan->awaits_link && i < LINK_WAIT_STEPS && !port_link_is_up(port); i++)
        usleep(LINK_WAIT_STEP_US);
    return true;
}

bool port_open(struct port *port, const struct port_plan *plan, struct failure *failure)
{
    *port = (struct port){.input_fd = -1, .statistics_lock = PTHREAD_MUTEX_INITIALIZER};
    // The EAL has probed a PCI device already.
    if (!plan->is_pci && rte_dev_probe(plan->device) != 0)
        return port_plan_fail_probe(plan, failure);
    port->id = (uint16_t)rte_eth_find_next_owned_by(0, RTE_ETH_DEV_NO_OWNER);
    if (port->id == RTE_MAX_ETHPORTS)
        return port_plan_fail_probe(plan, failure);
    port->is_pci = plan->is_pci;
    port->is_xdp = plan->kind->socket_family == AF_XDP;
    port->numa_node = rte_eal_has_hugepages() ? rte_eth_dev_socket_id(port->id) : SOCKET_ID_ANY;

    struct port_config config = {0};
    if (port_configure(port, plan, &config, failure) && pool_create(port, plan, failure) &&
        queues_set_up(port, plan, &config, failure) && port_start(port, plan, &config, failure))
        return true;
    port_close(port);
    return false;
}

// The most mbufs that the driver may keep after it has closed.
static unsigned frames_kept(const struct port *port)
{
    if (!port->is_xdp)
        return port->is_pci ? UINT_MAX : 0;
    // af_xdp never frees its fill ring, nor what waits for a link that is down.
    if (send(port->input_fd, NULL, 0, MSG_DONTWAIT) < 0)
        return UINT_MAX;
    rte_eth_tx_burst(port->id, 0, NULL, 0); // it frees what it has sent
    return XDP_FILL_FRAMES;
}

void port_close(struct port *port)
{
    unsigned kept = frames_kept(port);
    rte_eth_dev_callback_unregister(port->id, RTE_ETH_EVENT_INTR_RESET, on_loss, port);
    rte_eth_dev_callback_unregister(port->id, RTE_ETH_EVENT_INTR_RMV, on_loss, port);
    if (port->has_guard) {
        memif_guard_close_port(&port->guard);
    } else {
        rte_eth_dev_stop(port->id);
        rte_eth_dev_close(port->id);
    }
    if (port->device != NULL)
        rte_dev_remove(port->device);
    unsigned in_use = port->pool != NULL ? rte_mempool_in_use_count(port->pool) : 0;
    port->lost_frames = in_use - MIN(in_use, kept);
    rte_mempool_free(port->pool);
}

uint16_t port_receive(struct port *port, uint16_t queue, struct rte_mbuf **frames, uint16_t room)
{
    if (port->has_guard && !memif_guard_enter(&port->guard))
        return 0;
    uint16_t received = rte_eth_rx_burst(port->id, queue, frames, room);
    if (port->has_guard)
        memif_guard_leave(&port->guard);
    return received;
}

// The guard's lock also serves cores that share the queue.
static uint16_t transmit_guarded(struct port *port, uint16_t queue, struct rte_mbuf **frames,
                                 uint16_t count)
{
    if (!memif_guard_enter(&port->guard))
        return 0;
    uint16_t sent = rte_eth_tx_burst(port->id, queue, frames, count);
    memif_guard_leave(&port->guard);
    return sent;
}

uint16_t port_transmit(struct port *port, uint16_t queue, struct rte_mbuf **frames, uint16_t count)
{
    if (port->has_guard)
        return transmit_guarded(port, queue, frames, count);
    // Each driver has its own idea of what the checksum fields must hold beforehand.
    if (port->tx_checksum_offload) {
        count = rte_eth_tx_prepare(port->id, queue, frames, count);
        if (UNLIKELY(count == 0)) {
            rte_pktmbuf_free(frames[0]); // it would be offered, and refused, for ever
            return 1;
        }
    }
    struct port_queue *shared = &port->queues[queue];
    if (!shared->is_shared)
        return rte_eth_tx_burst(port->id, queue, frames, count);
    pthread_mutex_lock(&shared->transmit_lock);
    uint16_t sent = rte_eth_tx_burst(port->id, queue, frames, count);
    pthread_mutex_unlock(&shared->transmit_lock);
    return sent;
}

static void read_statistics(struct port *port)
{
    struct rte_eth_stats statistics = {0};
    pthread_mutex_lock(&port->statistics_lock);
    rte_eth_stats_get(port->id, &statistics);
    for (size_t i = 0; port->counts_drops_by_queue && i < COUNT_OF(statistics.q_errors); i++)
        statistics.imissed += statistics.q_errors[i];
    counter_set(&port->rx_missed, statistics.imissed);
    counter_set(&port->rx_errors, statistics.ierrors);
    counter_set(&port->rx_no_buffer, statistics.rx_nombuf);
    counter_set(&port->tx_errors, statistics.oerrors);
    pthread_mutex_unlock(&port->statistics_lock);
}

bool port_tend(struct port *port, struct failure *failure)
{
    rte_timer_manage(); // ena's watchdog
    read_statistics(port);
    return !port->is_lost || fail_with(failure, "the NIC was removed, or asks to be reset");
}

void port_counters(struct port *port, bool is_reporter, counter_visitor *visit, void *context)
{
    // A real NIC takes up to milliseconds to answer, and INFO runs on a core.
    if (is_reporter && !port->is_pci)
        read_statistics(port);
    visit(context, "port_queues", is_reporter ? port->queue_count : 0);
    visit(context, "port_rx_missed", is_reporter ? counter_read(&port->rx_missed) : 0);
    visit(context, "port_rx_errors", is_reporter ? counter_read(&port->rx_errors) : 0);
    visit(context, "port_rx_no_buffer", is_reporter ? counter_read(&port->rx_no_buffer) : 0);
    visit(context, "port_tx_errors", is_reporter ? counter_read(&port->tx_errors) : 0);
    visit(context, "port_buffers", is_reporter ? port->pool->size : 0);
    visit(context, "port_buffers_in_use", is_reporter ? rte_mempool_in_use_count(port->pool) : 0);
}
