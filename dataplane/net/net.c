#include "net/net.h"

#include <rte_malloc.h>
#include <rte_prefetch.h>

#include "base/clock.h"
#include "net/icmp.h"
#include "net/tcp_input.h"
#include "net/tcp_open.h"
#include "net/tcp_output.h"
#include "net/tcp_timers.h"
#include "net/udp.h"

#define RECEIVED_FRAMES (NET_HELD_FRAMES - IFACE_QUEUE_SIZE - IFACE_SPARE_FRAMES)
#define MAX_CONNECTIONS (1U << 24)
#define MAX_RECEIVE_WINDOW (1U << 29)
#define MAX_VLAN 4094
// The EAL heap's own headers and padding.
#define HEAP_OVERHEAD 4096
// While the port or the pool is behind, we try again less and less often.
#define MIN_RETRY_US 50
#define MAX_RETRY_US (10 * US_PER_MS)

struct net {
    struct iface iface;
    struct udp_draft draft;
    unsigned received_count;
    struct rte_mbuf *received[RECEIVED_FRAMES];
    struct tcp tcp;
    struct neighbours neighbours;
};

size_t net_memory_size(const struct net_config *config)
{
    return sizeof(struct net) + table_memory_size(NEIGHBOURS_MAX) + tcp_memory_size(config) +
           HEAP_OVERHEAD;
}

size_t net_lent_size(const struct net_config *config)
{
    return tcp_lent_size(config);
}

static bool check_config(const struct net_config *config, struct failure *failure)
{
    if (config->mtu < NET_MIN_MTU || config->mtu > NET_MAX_MTU)
        return fail_with(failure, "the MTU must be from %d to %d, not %u", NET_MIN_MTU, NET_MAX_MTU,
                         config->mtu);
    if (rte_pktmbuf_data_room_size(config->pool) <
        RTE_PKTMBUF_HEADROOM + NET_FRAME_OVERHEAD + config->mtu)
        return fail_with(failure, "the packet buffers are too small for an MTU of %u", config->mtu);
    if (config->vlan > MAX_VLAN)
        return fail_with(failure, "the VLAN must be from 1 to %d, not %u", MAX_VLAN, config->vlan);
    if (config->max_connections > MAX_CONNECTIONS)
        return fail_with(failure, "a core can hold at most %u connections", MAX_CONNECTIONS);
    if (config->receive_window > MAX_RECEIVE_WINDOW)
        return fail_with(failure, "the receive window can be at most %u bytes", MAX_RECEIVE_WINDOW);
    if (config->udp_source_count > NET_MAX_SUBNETS)
        return fail_with(failure, "UDP takes at most %d source subnets", NET_MAX_SUBNETS);
    unsigned longest = config->local.prefix_length;
    for (unsigned i = 0; i < config->udp_source_count; i++)
        longest = MAX(longest, config->udp_sources[i].prefix_length);
    if (longest > 32)
        return fail_with(failure, "a subnet's prefix can be at most 32 bits, not %u", longest);
    return true;
}

static void make_secrets(struct net *net, uint64_t seed)
{
    struct {
        struct tcp_secrets tcp;
        uint64_t table[2];
    } secrets;
    unsigned char wide_seed[randombytes_SEEDBYTES] = {0};
    store_u64(wide_seed, seed);
    if (seed != 0)
        randombytes_buf_deterministic(&secrets, sizeof(secrets), wide_seed);
    else
        randombytes_buf(&secrets, sizeof(secrets));
    net->tcp.secrets = secrets.tcp;
    memcpy(net->tcp.table.secret, secrets.table, sizeof(secrets.table));
    memcpy(net->neighbours.table.secret, secrets.table, sizeof(secrets.table));
}

static void set_time(struct net *net, uint64_t now_ns)
{
    net->iface.now_us = MAX(net->iface.now_us, now_ns / NS_PER_US);
    net->tcp.now_ms = (uint32_t)(net->iface.now_us / US_PER_MS);
}

static void free_memory(struct net *net)
{
    tcp_destroy(&net->tcp);
    neighbours_destroy(&net->neighbours);
    rte_free(net);
}

struct net *net_create(const struct net_config *config, uint64_t now_ns, struct failure *failure)
{
    if (!check_config(config, failure))
        return NULL;
    if (sodium_init() < 0) {
        fail_with(failure, "libsodium cannot start: the system gives no random numbers");
        return NULL;
    }
    struct net *net = rte_zmalloc_socket("net", sizeof(*net), CACHE_LINE, config->socket);
    if (net != NULL) {
        iface_init(&net->iface, config, now_ns / NS_PER_US);
        set_time(net, now_ns);
        make_secrets(net, config->seed);
        if (neighbours_create(&net->neighbours, &net->iface) &&
            tcp_create(&net->tcp, &net->neighbours)) {
            if (config->core == 0)
                net_announce(net);
            return net;
        }
        free_memory(net);
    }
    fail_with(failure, "too little memory for %u connections on a core (%zu MB): allow fewer",
              config->max_connections, (net_memory_size(config) >> 20) + 1);
    return NULL;
}

static void free_received(struct net *net)
{
    rte_pktmbuf_free_bulk(net->received, net->received_count);
    net->received_count = 0;
    if (net->tcp.fragments.retired != NULL)
        fragment_pool_sweep(&net->tcp.fragments);
}

void net_destroy(struct net *net)
{
    if (net == NULL)
        return;
    for (struct connection_page *page = net->tcp.pages; page != NULL; page = page->next) {
        for (size_t i = 0; i < TCP_PAGE_SLOTS; i++) {
            if (page->slots[i].state != TCP_STATE_CLOSED)
                tcp_abort(&net->tcp, &page->slots[i]);
        }
    }
    free_received(net);
    iface_return_spares(&net->iface);
    iface_transmit(&net->iface);
    rte_pktmbuf_free_bulk(net->iface.queue, net->iface.queued);
    free_memory(net);
}

// Parses the frame again, so that the usual paths can keep their packet in registers.
static NEVER_INLINE void take_control(struct net *net, struct rte_mbuf *frame)
{
    struct packet packet = {0};
    enum packet_kind kind = packet_parse(&net->iface, frame, &packet);
    if (kind == PACKET_ICMP)
        icmp_input(&net->tcp, &packet);
    else if (kind == PACKET_ARP)
        neighbours_input(&net->neighbours, &packet);
}

// In stages, so that the cache misses of a burst overlap: fetch all, parse all, then find all
// flows.
static void take_burst(struct net *net, struct rte_mbuf **frames, unsigned count)
{
    struct iface *iface = &net->iface;
    struct rte_mbuf **held = net->received + net->received_count;
    CHECK(count <= NET_MAX_BURST && net->received_count + count <= RECEIVED_FRAMES);
    net->received_count += count;
    counter_add(&iface->counters.net_frames_received, count);
    for (unsigned i = 0; i < count; i++) {
        held[i] = frames[i];
        rte_prefetch0(rte_pktmbuf_mtod(frames[i], char *));
        rte_prefetch0(rte_pktmbuf_mtod_offset(frames[i], char *, CACHE_LINE));
    }

    struct segment segments[NET_MAX_BURST];
    uint64_t keys[NET_MAX_BURST];
    unsigned segment_count = 0;
    for (unsigned i = 0; i < count; i++) {
        struct packet packet = {0};
        enum packet_kind kind = packet_parse(iface, held[i], &packet);
        if (LIKELY(kind == PACKET_TCP)) {
            if (segment_parse(iface, &packet, &segments[segment_count])) {
                keys[segment_count] = segments[segment_count].flow.key;
                segment_count++;
            }
        } else if (kind == PACKET_UDP) {
            udp_input(iface, net->tcp.handler, &packet, &held[i]);
        } else if (kind != PACKET_DROPPED) {
            take_control(net, held[i]);
        }
    }
    if (segment_count > 0)
        tcp_input(&net->tcp, segments, keys, segment_count);
}

void net_poll(struct net *net, struct stream_handler *handler, struct rte_mbuf **frames,
              unsigned count, uint64_t now_ns)
{
    set_time(net, now_ns);
    net->tcp.handler = handler;
    if (count > 0)
        take_burst(net, frames, count);
    tcp_run_timers(&net->tcp);
    if (UNLIKELY(net->iface.now_us >= neighbours_deadline(&net->neighbours)))
        neighbours_run_timers(&net->neighbours);
    net->tcp.current = NULL;
}

void net_set_stride(struct net *net, unsigned stride)
{
    net->tcp.stride = stride;
}

void net_flush(struct net *net, uint64_t now_ns)
{
    struct iface *iface = &net->iface;
    set_time(net, now_ns);
    // First, so that replies can use the same mbufs: they are in the cache, and may be the last.
    free_received(net);
    bool had_frames = tcp_flush(&net->tcp);
    iface_return_spares(iface);
    iface_transmit(iface);
    if (had_frames && iface->queued == 0)
        iface->stalled_since_us = NEVER;
    else
        iface->stalled_since_us = MIN(iface->stalled_since_us, iface->now_us);
    counter_set(&iface->counters.net_frames_held, iface->queued + net->tcp.fragments.used);
}

uint64_t net_deadline(const struct net *net)
{
    const struct iface *iface = &net->iface;
    uint64_t at_us = iface->queued > 0 ? 0 : tcp_flush_deadline(&net->tcp);
    if (iface->stalled_since_us != NEVER) {
        uint64_t stalled_us = iface->now_us - iface->stalled_since_us;
        at_us = iface->now_us + MIN(MAX(stalled_us, MIN_RETRY_US), MAX_RETRY_US);
    }
    if (at_us == 0)
        return 0;
    uint64_t timer_us = timer_wheel_next(&net->tcp.wheel);
    at_us = MIN(MIN(at_us, timer_us), neighbours_deadline(&net->neighbours));
    return at_us == NEVER ? UINT64_MAX : at_us * NS_PER_US;
}

void net_announce(struct net *net)
{
    neighbours_announce(&net->neighbours);
}

struct stream *net_connect(struct net *net, const union endpoint *peer, void *owner)
{
    struct connection *connection = tcp_connect(&net->tcp, &peer->v4);
    if (connection == NULL)
        return NULL;
    connection->stream.owner = owner;
    return &connection->stream;
}

void net_send(struct net *net, struct stream *stream)
{
    DEBUG_CHECK(connection_of(stream)->is_owned);
    connection_wake(&net->tcp, connection_of(stream));
}

void net_pause(struct net *net, struct stream *stream, bool paused)
{
    DEBUG_CHECK(connection_of(stream)->is_owned);
    tcp_pause(&net->tcp, connection_of(stream), paused);
}

void net_close(struct net *net, struct stream *stream)
{
    CHECK(connection_of(stream)->is_owned);
    tcp_close(&net->tcp, connection_of(stream));
}

void net_abort(struct net *net, struct stream *stream)
{
    CHECK(connection_of(stream)->is_owned);
    tcp_abort(&net->tcp, connection_of(stream));
}

// As many places as it had of its own stay free besides, for connections that the owner makes.
bool net_wants_page(const struct net *net, size_t spare)
{
    const struct net_config *config = &net->iface.config;
    size_t claimed = counter_read(&net->iface.counters.tcp_connections) + config->max_connections -
                     config->lent_connections;
    return net->tcp.capacity < MIN(claimed + spare, config->max_connections);
}

void net_add_page(struct net *net, void *page)
{
    CHECK(net->tcp.capacity < net->iface.config.max_connections);
    tcp_add_page(&net->tcp, page);
}

void net_endpoints(const struct net *net, const struct stream *stream, union endpoint *local,
                   union endpoint *peer)
{
    union flow flow = connection_of(stream)->flow;
    local->v4 = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = flow.port, .sin_addr = {net->iface.address}};
    peer->v4 = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = flow.peer_port, .sin_addr = {flow.peer}};
}

char *net_datagram_begin(struct net *net, const struct datagram_peer *peer, size_t *capacity)
{
    return udp_begin(&net->neighbours, &net->draft, peer, capacity);
}

void net_datagram_end(struct net *net, size_t length)
{
    udp_end(&net->iface, &net->draft, length);
}

void net_counters(const struct net *net, counter_visitor *visit, void *context)
{
#define VISIT(name) visit(context, #name, counter_read(&net->iface.counters.name));
    NET_COUNTERS(VISIT)
#undef VISIT
}
