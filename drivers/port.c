#include "drivers/port.h"

#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf_pool_ops.h>
#include <rte_timer.h>

#define RX_CHECKSUMS RTE_ETH_RX_OFFLOAD_CHECKSUM
#define TX_CHECKSUMS \
    (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM)
#define RSS_FLOWS (RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP)
#define USUAL_RSS_KEY_SIZE 40
#define MAX_RSS_TABLE_SIZE 2048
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

static uint16_t rss_queue_count(const struct port_plan *plan, const struct rte_eth_dev_info *info)
{
    if ((info->flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_TCP) == 0 ||
        info->hash_key_size > NET_RSS_KEY_SIZE)
        return 1;
    uint16_t count = MIN(plan->queue_count, MIN(info->max_rx_queues, info->max_tx_queues));
    // The 82599's table has four bits for a queue, and vmxnet3 takes only powers of two.
    if (strcmp(info->driver_name, "net_ixgbe") == 0)
        return MIN(count, 16);
    if (strcmp(info->driver_name, "net_vmxnet3") == 0)
        return (uint16_t)rte_align32prevpow2(count);
    return count;
}

static bool port_configure(struct port *port, const struct port_plan *plan, struct failure *failure)
{
    struct rte_eth_dev_info info;
    int error = rte_eth_dev_info_get(port->id, &info);
    if (error != 0)
        return port_fail(plan, "query", error, failure);
    port->device = info.device;
    port->queue_count = (uint16_t)plan->queue_count;

    struct rte_eth_conf config = {0};
    config.intr_conf.lsc = plan->is_pci && (*info.dev_flags & RTE_ETH_DEV_INTR_LSC) != 0;
    config.intr_conf.rmv = plan->is_pci && (*info.dev_flags & RTE_ETH_DEV_INTR_RMV) != 0;
    if (!plan->kind->is_software) {
        if (plan->mtu > info.max_mtu)
            return fail_with(failure, "%s carries an MTU of %u at most; lower --mtu", plan->name,
                             info.max_mtu);
        config.rxmode.mtu = plan->mtu;
        port->rx_checksum_offload = (info.rx_offload_capa & RX_CHECKSUMS) == RX_CHECKSUMS;
        port->tx_checksum_offload = (info.tx_offload_capa & TX_CHECKSUMS) == TX_CHECKSUMS;
        config.rxmode.offloads = port->rx_checksum_offload ? RX_CHECKSUMS : 0;
        config.txmode.offloads = port->tx_checksum_offload ? TX_CHECKSUMS : 0;
        port->queue_count = rss_queue_count(plan, &info);
    }
    net_steering_init(&port->steering, plan->core_count, 0);
    if (!plan->kind->is_software && port->queue_count > 1) {
        config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        // Drivers ignore or refuse a key of any length but their own: 52 on i40e and ice, else 40.
        config.rx_adv_conf.rss_conf = (struct rte_eth_rss_conf){
            .rss_key = port->steering.key,
            .rss_key_len = info.hash_key_size != 0 ? info.hash_key_size : USUAL_RSS_KEY_SIZE,
            .rss_hf = RSS_FLOWS & info.flow_type_rss_offloads,
        };
    }
    error = rte_eth_dev_configure(port->id, port->queue_count, port->queue_count, &config);
    // ena ignores the MTU in its configuration.
    if (error == 0 && strcmp(info.driver_name, "net_ena") == 0)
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

static bool queues_set_up(struct port *port, const struct port_plan *plan, struct failure *failure)
{
    uint16_t rx_size = plan->kind->rx_descriptors;
    uint16_t tx_size = plan->kind->tx_descriptors;
    int error = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_size, &tx_size);
    for (uint16_t queue = 0; error == 0 && queue < port->queue_count; queue++) {
        error = rte_eth_rx_queue_setup(port->id, queue, rx_size, port->numa_node, NULL, port->pool);
        if (error == 0)
            error = rte_eth_tx_queue_setup(port->id, queue, tx_size, port->numa_node, NULL);
        pthread_mutex_init(&port->queues[queue].transmit_lock, NULL);
        port->queues[queue].is_shared = (unsigned)queue + port->queue_count < plan->core_count;
    }
    return error == 0 || port_fail(plan, "set up the queues of", error, failure);
}

// Cores check who owns each frame, so a port that refuses the table is only slower.
static void rss_table_program(struct port *port, unsigned core_count)
{
    // mlx5 and vmxnet3 know their table's size only once they are configured.
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(port->id, &info) != 0 || !rte_is_power_of_2(info.reta_size) ||
        info.reta_size > MAX_RSS_TABLE_SIZE)
        return;
    // A small table would leave cores unevenly loaded, or some with nothing.
    if (info.reta_size >= core_count)
        port->steering.table_size = info.reta_size;
    struct rte_eth_rss_reta_entry64 table[MAX_RSS_TABLE_SIZE / RTE_ETH_RETA_GROUP_SIZE] = {0};
    for (unsigned i = 0; i < info.reta_size; i++) {
        struct rte_eth_rss_reta_entry64 *group = &table[i / RTE_ETH_RETA_GROUP_SIZE];
        group->mask |= UINT64_C(1) << (i % RTE_ETH_RETA_GROUP_SIZE);
        group->reta[i % RTE_ETH_RETA_GROUP_SIZE] = (uint16_t)(i % core_count % port->queue_count);
    }
    rte_eth_dev_rss_reta_update(port->id, table, info.reta_size);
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

static bool port_start(struct port *port, const struct port_plan *plan, struct failure *failure)
{
    int error = rte_eth_dev_start(port->id);
    if (error == 0)
        error = rte_eth_macaddr_get(port->id, &port->mac);
    if (error != 0)
        return port_fail(plan, "start", error, failure);
    if (!plan->kind->is_software && port->queue_count > 1)
        rss_table_program(port, plan->core_count);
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

static int on_loss(UNUSED uint16_t port_id, UNUSED enum rte_eth_event_type type, void *port,
                   UNUSED void *detail)
{
    ((struct port *)port)->is_lost = true;
    return 0;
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
    rte_eth_dev_callback_register(port->id, RTE_ETH_EVENT_INTR_RESET, on_loss, port);
    rte_eth_dev_callback_register(port->id, RTE_ETH_EVENT_INTR_RMV, on_loss, port);
    port->numa_node = rte_eal_has_hugepages() ? rte_eth_dev_socket_id(port->id) : SOCKET_ID_ANY;

    if (port_configure(port, plan, failure) && pool_create(port, plan, failure) &&
        queues_set_up(port, plan, failure) && port_start(port, plan, failure))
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
