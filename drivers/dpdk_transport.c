#include "drivers/dpdk_transport.h"

#include <sys/param.h>

#include <rte_errno.h>

#include "base/clock.h"

// Vector receive paths return nothing for a burst under 4 or 8, and work in multiples of those.
_Static_assert(NET_MAX_BURST % 32 == 0 && NET_MAX_BURST <= 64, "a burst fits a 64-bit mask");

// A nap adds at most this share of the pause before it to the next request's latency.
#define NAP_SHARE 16
#define SHORTEST_NAP_NS (20 * NS_PER_US)
#define LONGEST_NAP_NS NS_PER_MS

static struct dpdk_transport *transport_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct dpdk_transport, transport);
}

static bool has_queue(const struct dpdk_transport *self)
{
    return self->core < self->port->queue_count;
}

// Copies out the frames whose bits are set in `mask`. `to` may be `frames`.
static unsigned frames_select(struct rte_mbuf **to, struct rte_mbuf *const *frames, uint64_t mask)
{
    unsigned count = 0;
    for (; mask != 0; mask &= mask - 1)
        to[count++] = frames[__builtin_ctzll(mask)];
    return count;
}

static void hand_over(struct dpdk_transport *self, struct dpdk_transport *owner,
                      struct rte_mbuf *const *frames, uint64_t mask)
{
    struct rte_mbuf *batch[NET_MAX_BURST];
    unsigned count = frames_select(batch, frames, mask);
    unsigned taken = rte_ring_enqueue_burst(owner->inbox, (void **)batch, count, NULL);
    sleeper_wake(&owner->sleeper);
    counter_add(&self->handed_over, taken);
    if (UNLIKELY(taken < count)) {
        counter_add(&self->handover_drops, count - taken);
        rte_pktmbuf_free_bulk(batch + taken, count - taken);
    }
}

// Leaves this core's own frames in `frames`, and returns their number.
static unsigned steer(struct dpdk_transport *self, struct rte_mbuf **frames, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        rte_prefetch0(rte_pktmbuf_mtod(frames[i], void *));

    uint64_t frames_of_core[SETTINGS_MAX_CORES];
    memset(frames_of_core, 0, self->core_count * sizeof(frames_of_core[0]));
    uint64_t for_all = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned owner = net_steer(&self->port->steering, frames[i]);
        if (owner == NET_EVERY_CORE) {
            rte_pktmbuf_refcnt_update(frames[i], (int16_t)(self->core_count - 1));
            for_all |= UINT64_C(1) << i;
        } else {
            frames_of_core[owner == NET_ANY_CORE ? self->core : owner] |= UINT64_C(1) << i;
        }
    }
    for (unsigned core = 0; core < self->core_count; core++) {
        if (core != self->core && (frames_of_core[core] | for_all) != 0)
            hand_over(self, &self->siblings[core], frames, frames_of_core[core] | for_all);
    }
    return frames_select(frames, frames, frames_of_core[self->core] | for_all);
}

static bool dpdk_poll(struct transport *transport, uint64_t now_ns)
{
    struct dpdk_transport *self = transport_of(transport);
    if (UNLIKELY(self->link_changed) && atomic_exchange(&self->link_changed, false))
        net_announce(self->net);

    struct rte_mbuf *frames[NET_MAX_BURST];
    unsigned received = 0;
    if (has_queue(self))
        received = port_receive(self->port, (uint16_t)self->core, frames, NET_MAX_BURST);
    if (received > 0 && capture_is_on(self->capture)) {
        capture_stage(self->capture, self->core, frames, received);
        capture_commit(self->capture, self->core, received);
    }
    if (self->inbox == NULL) {
        net_poll(self->net, transport->handler, frames, received, now_ns);
        return received > 0;
    }
    if (received > 0)
        net_poll(self->net, transport->handler, frames, steer(self, frames, received), now_ns);
    unsigned handed = rte_ring_dequeue_burst(self->inbox, (void **)frames, NET_MAX_BURST, NULL);
    if (handed > 0 || received == 0)
        net_poll(self->net, transport->handler, frames, handed, now_ns);
    return received + handed > 0;
}

static void dpdk_flush(struct transport *transport, uint64_t now_ns)
{
    struct net *net = transport_of(transport)->net;
    net_set_stride(net, transport->stride);
    net_flush(net, now_ns);
}

// A NIC's cores are the node's own. On a virtual device, which may be one of many on a machine, an
// idle process wakes as often however many queues it has.
static uint64_t longest_nap_ns(const struct port *port)
{
    return LONGEST_NAP_NS * (port->is_pci ? 1 : port->queue_count);
}

static void dpdk_wait(struct transport *transport, uint64_t idle_ns, uint64_t limit_ns)
{
    struct dpdk_transport *self = transport_of(transport);
    if (self->inbox != NULL && !rte_ring_empty(self->inbox))
        return;
    limit_ns = sleep_limit(limit_ns, net_deadline(self->net));
    int input_fd = has_queue(self) ? self->port->input_fd : -1;
    if (has_queue(self) && input_fd < 0) {
        uint64_t nap_ns = MAX(idle_ns / NAP_SHARE, SHORTEST_NAP_NS);
        limit_ns = MIN(limit_ns, MIN(nap_ns, longest_nap_ns(self->port)));
    }
    sleeper_sleep(&self->sleeper, input_fd, limit_ns);
}

static void dpdk_wake(struct transport *transport)
{
    sleeper_wake(&transport_of(transport)->sleeper);
}

static struct stream *dpdk_connect(struct transport *transport, const union endpoint *peer,
                                   void *owner)
{
    return net_connect(transport_of(transport)->net, peer, owner);
}

static void dpdk_send(struct transport *transport, struct stream *stream)
{
    net_send(transport_of(transport)->net, stream);
}

static void dpdk_pause(struct transport *transport, struct stream *stream, bool paused)
{
    net_pause(transport_of(transport)->net, stream, paused);
}

static void dpdk_close(struct transport *transport, struct stream *stream)
{
    net_close(transport_of(transport)->net, stream);
}

static void dpdk_abort(struct transport *transport, struct stream *stream)
{
    net_abort(transport_of(transport)->net, stream);
}

static char *dpdk_datagram_begin(struct transport *transport, const struct datagram_peer *peer,
                                 size_t *capacity)
{
    return net_datagram_begin(transport_of(transport)->net, peer, capacity);
}

static void dpdk_datagram_end(struct transport *transport, size_t length)
{
    net_datagram_end(transport_of(transport)->net, length);
}

static void dpdk_endpoints(struct transport *transport, const struct stream *stream,
                           union endpoint *local, union endpoint *peer)
{
    net_endpoints(transport_of(transport)->net, stream, local, peer);
}

static bool dpdk_wants_page(struct transport *transport, size_t spare)
{
    return net_wants_page(transport_of(transport)->net, spare);
}

static void dpdk_add_page(struct transport *transport, void *page)
{
    net_add_page(transport_of(transport)->net, page);
}

static void dpdk_counters(struct transport *transport, counter_visitor *visit, void *context)
{
    struct dpdk_transport *self = transport_of(transport);
    net_counters(self->net, visit, context);
    visit(context, "frames_handed_over", counter_read(&self->handed_over));
    visit(context, "drop_inbox_full", counter_read(&self->handover_drops));
    port_counters(self->port, self->core == 0, visit, context);
}

static const struct transport_ops dpdk_ops = {
    .name = "dpdk",
    .poll = dpdk_poll,
    .flush = dpdk_flush,
    .wait = dpdk_wait,
    .wake = dpdk_wake,
    .connect = dpdk_connect,
    .send = dpdk_send,
    .pause = dpdk_pause,
    .close = dpdk_close,
    .abort = dpdk_abort,
    .datagram_begin = dpdk_datagram_begin,
    .datagram_end = dpdk_datagram_end,
    .endpoints = dpdk_endpoints,
    .wants_page = dpdk_wants_page,
    .add_page = dpdk_add_page,
    .counters = dpdk_counters,
};

static uint16_t dpdk_transmit(void *context, struct rte_mbuf **frames, uint16_t count)
{
    struct dpdk_transport *self = context;
    uint16_t queue =
        (uint16_t)(has_queue(self) ? self->core : self->core % self->port->queue_count);
    if (count == 0)
        return 0;
    if (!capture_is_on(self->capture))
        return port_transmit(self->port, queue, frames, count);
    count = MIN(count, CAPTURE_MAX_BURST);
    capture_stage(self->capture, self->core, frames, count);
    uint16_t sent = port_transmit(self->port, queue, frames, count);
    capture_commit(self->capture, self->core, sent);
    return sent;
}

bool dpdk_transport_init(struct dpdk_transport *self, struct net_config config,
                         struct failure *failure)
{
    const struct port *port = self->port;
    self->transport.ops = &dpdk_ops;
    if (!sleeper_init(&self->sleeper))
        return fail_with(failure, "cannot open an eventfd: %s; raise ulimit -n", strerror(errno));
    if (self->core_count > 1) {
        char name[RTE_RING_NAMESIZE];
        snprintf(name, sizeof(name), "inbox%u", self->core);
        unsigned flags = RING_F_SC_DEQ | (port->queue_count == 1 ? RING_F_SP_ENQ : 0);
        self->inbox = rte_ring_create(name, DPDK_INBOX_SIZE, port->numa_node, flags);
        if (self->inbox == NULL)
            return fail_with(failure, "cannot make a ring: %s", rte_strerror(rte_errno));
        config.steering = &port->steering;
    }
    config.mac = port->mac;
    config.rx_checksum_offload = port->rx_checksum_offload;
    config.tx_checksum_offload = port->tx_checksum_offload;
    config.core = self->core;
    config.socket = port->numa_node;
    config.pool = port->pool;
    config.transmit = dpdk_transmit;
    config.transmit_context = self;
    self->net = net_create(&config, clock_monotonic_ns(), failure);
    return self->net != NULL;
}

void dpdk_transport_destroy(struct dpdk_transport *self)
{
    if (self->net != NULL)
        net_destroy(self->net);
    for (void *frame; self->inbox != NULL && rte_ring_dequeue(self->inbox, &frame) == 0;)
        rte_pktmbuf_free(frame);
    rte_ring_free(self->inbox);
    sleeper_destroy(&self->sleeper);
}
