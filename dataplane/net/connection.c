#include "net/connection.h"

#include <rte_malloc.h>

#define DEFAULT_RECEIVE_WINDOW (256U << 10)

uint32_t tcp_slot_count(const struct net_config *config)
{
    return config->max_connections + TCP_HALF_OPEN_SLOTS + TCP_TIME_WAIT_SLOTS;
}

static size_t span_count(const struct net_config *config)
{
    return (size_t)tcp_slot_count(config) + SPAN_POOL_SHARED;
}

// One allocation holds the connections, then the spans, then the fragments.
static size_t arrays_size(const struct net_config *config)
{
    return tcp_slot_count(config) * sizeof(struct connection) +
           span_count(config) * sizeof(struct span) +
           config->reassembly_frames * sizeof(struct fragment);
}

size_t tcp_memory_size(const struct net_config *config)
{
    return arrays_size(config) + table_memory_size(tcp_slot_count(config));
}

bool tcp_create(struct tcp *tcp, struct neighbours *neighbours)
{
    const struct net_config *config = &neighbours->iface->config;
    uint32_t slot_count = tcp_slot_count(config);
    tcp->iface = neighbours->iface;
    tcp->neighbours = neighbours;
    tcp->slots = rte_zmalloc_socket("tcp", arrays_size(config), CACHE_LINE, config->socket);
    if (tcp->slots == NULL || !table_create(&tcp->table, slot_count, config->socket))
        return false;

    tcp->receive_window = config->receive_window ? config->receive_window : DEFAULT_RECEIVE_WINDOW;
    while (tcp->receive_window >> tcp->receive_scale > UINT16_MAX)
        tcp->receive_scale++;
    for (unsigned i = 0; i < QUEUE_COUNT; i++)
        TAILQ_INIT(&tcp->queues[i]);
    TAILQ_INIT(&tcp->time_wait);
    TAILQ_INIT(&tcp->free);
    for (uint32_t i = 0; i < slot_count; i++)
        TAILQ_INSERT_TAIL(&tcp->free, &tcp->slots[i], slot_link);
    struct span *spans = (struct span *)(tcp->slots + slot_count);
    span_pool_init(&tcp->spans, spans, span_count(config));
    fragment_pool_init(&tcp->fragments, (struct fragment *)(spans + span_count(config)),
                       config->reassembly_frames);
    timer_wheel_init(&tcp->wheel, tcp->iface->now_us);
    return true;
}

void tcp_destroy(struct tcp *tcp)
{
    table_destroy(&tcp->table);
    rte_free(tcp->slots);
}

static void add_to_gauge(struct tcp *tcp, const struct connection *connection, int64_t amount)
{
    struct net_counters *counters = &tcp->iface->counters;
    if (connection->state == TCP_STATE_TIME_WAIT)
        counter_add(&counters->tcp_time_wait, amount);
    else if (connection->state == TCP_STATE_SYN_RECEIVED && connection->is_passive)
        counter_add(&counters->tcp_half_open, amount);
    else if (connection->state != TCP_STATE_CLOSED)
        counter_add(&counters->tcp_connections, amount);
}

void connection_set_state(struct tcp *tcp, struct connection *connection, enum tcp_state state)
{
    if (connection->state == TCP_STATE_TIME_WAIT)
        TAILQ_REMOVE(&tcp->time_wait, connection, slot_link);
    add_to_gauge(tcp, connection, -1);
    connection->state = state;
    add_to_gauge(tcp, connection, 1);
    if (state == TCP_STATE_TIME_WAIT)
        TAILQ_INSERT_TAIL(&tcp->time_wait, connection, slot_link);
}

static struct connection *take_slot(struct tcp *tcp)
{
    for (;;) {
        struct connection *slot = TAILQ_FIRST(&tcp->free);
        if (slot != NULL && slot == tcp->current)
            slot = TAILQ_NEXT(slot, slot_link);
        if (slot != NULL) {
            TAILQ_REMOVE(&tcp->free, slot, slot_link);
            return slot;
        }
        CHECK(!TAILQ_EMPTY(&tcp->time_wait));
        COUNT(tcp->iface, tcp_time_wait_recycled);
        connection_release(tcp, TAILQ_FIRST(&tcp->time_wait));
    }
}

struct connection *connection_create(struct tcp *tcp, union flow flow, bool is_passive,
                                     uint32_t initial_seq)
{
    struct connection *connection = take_slot(tcp);
    *connection = (struct connection){
        .flow = flow,
        .snd_una = initial_seq,
        .snd_nxt = initial_seq + 1,
        .timestamp_offset = secret_timestamp_offset(&tcp->secrets, flow),
        .neighbour_epoch = tcp->neighbours->epoch - 1,
        .is_passive = is_passive,
        .heard_us = tcp->iface->now_us,
        .progress_us = tcp->iface->now_us,
        .reorder_at_us = NEVER,
        .close_by_us = NEVER,
        .flight = {.min_rtt_us = UINT32_MAX},
        .timer = {.at_us = NEVER},
    };
    connection_set_state(tcp, connection, is_passive ? TCP_STATE_SYN_RECEIVED : TCP_STATE_SYN_SENT);
    table_add(&tcp->table, flow.key, connection);
    tcp->table_changes++;
    return connection;
}

void connection_release(struct tcp *tcp, struct connection *connection)
{
    DEBUG_CHECK(connection->state != TCP_STATE_CLOSED);
    connection->is_owned = false;
    byte_queue_clear(&connection->stream.out);
    flight_clear(&connection->flight, &tcp->spans);
    reassembly_clear(&connection->reassembly, &tcp->fragments);
    timer_cancel(&connection->timer);
    connection_move(tcp, connection, QUEUE_NONE);
    connection_set_state(tcp, connection, TCP_STATE_CLOSED);
    table_remove(&tcp->table, connection->flow.key);
    tcp->table_changes++;
    TAILQ_INSERT_HEAD(&tcp->free, connection, slot_link);
}

void connection_fail(struct tcp *tcp, struct connection *connection, int error)
{
    // Released first, so that the handler finds the chunks back and room to connect again.
    bool was_owned = connection->is_owned;
    tcp->current = connection;
    connection_release(tcp, connection);
    if (was_owned)
        STREAM_CALL(tcp->handler, failed, &connection->stream, error);
}
