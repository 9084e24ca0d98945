#include "net/connection.h"

#include <rte_malloc.h>

#include "net/tcp_deadlines.h"

#define DEFAULT_RECEIVE_WINDOW (256U << 10)
#define EXTRA_SLOTS (TCP_HALF_OPEN_SLOTS + TCP_TIME_WAIT_SLOTS)

static uint32_t page_count(uint32_t connections)
{
    return howmany(connections + EXTRA_SLOTS, TCP_PAGE_SLOTS);
}

static uint32_t own_page_count(const struct net_config *config)
{
    return page_count(config->max_connections - config->lent_connections);
}

static uint32_t most_slots(const struct net_config *config)
{
    return page_count(config->max_connections) * TCP_PAGE_SLOTS;
}

// One allocation holds its own pages, then the shared spans, then the fragments.
static size_t arrays_size(const struct net_config *config)
{
    return own_page_count(config) * sizeof(struct connection_page) +
           SPAN_POOL_SHARED * sizeof(struct span) +
           config->reassembly_frames * sizeof(struct fragment);
}

size_t tcp_memory_size(const struct net_config *config)
{
    return arrays_size(config) + table_memory_size(most_slots(config));
}

size_t tcp_lent_size(const struct net_config *config)
{
    return (size_t)(page_count(config->max_connections) - own_page_count(config)) * CHUNK_PAGE_SIZE;
}

void tcp_add_page(struct tcp *tcp, struct connection_page *page)
{
    *page = (struct connection_page){.next = tcp->pages};
    tcp->pages = page;
    for (size_t i = 0; i < TCP_PAGE_SLOTS; i++)
        TAILQ_INSERT_TAIL(&tcp->free, &page->slots[i], slot_link);
    span_pool_add(&tcp->spans, page->spans, TCP_PAGE_SLOTS);
    tcp->slot_count += TCP_PAGE_SLOTS;
    tcp->capacity = MIN(tcp->slot_count - MIN(tcp->slot_count, EXTRA_SLOTS),
                        tcp->iface->config.max_connections);
}

bool tcp_create(struct tcp *tcp, struct neighbours *neighbours)
{
    const struct net_config *config = &neighbours->iface->config;
    tcp->iface = neighbours->iface;
    tcp->neighbours = neighbours;
    tcp->memory = rte_zmalloc_socket("tcp", arrays_size(config), CACHE_LINE, config->socket);
    if (tcp->memory == NULL || !table_create(&tcp->table, most_slots(config), config->socket))
        return false;

    tcp->receive_window = config->receive_window ? config->receive_window : DEFAULT_RECEIVE_WINDOW;
    while (tcp->receive_window >> tcp->receive_scale > UINT16_MAX)
        tcp->receive_scale++;
    for (unsigned i = 0; i < QUEUE_COUNT; i++)
        TAILQ_INIT(&tcp->queues[i]);
    TAILQ_INIT(&tcp->lingering);
    TAILQ_INIT(&tcp->free);
    struct connection_page *pages = tcp->memory;
    for (uint32_t i = 0; i < own_page_count(config); i++)
        tcp_add_page(tcp, &pages[i]);
    struct span *spans = (struct span *)(pages + own_page_count(config));
    span_pool_add(&tcp->spans, spans, SPAN_POOL_SHARED);
    fragment_pool_init(&tcp->fragments, (struct fragment *)(spans + SPAN_POOL_SHARED),
                       config->reassembly_frames);
    timer_wheel_init(&tcp->wheel, tcp->iface->now_us);
    return true;
}

void tcp_destroy(struct tcp *tcp)
{
    table_destroy(&tcp->table);
    rte_free(tcp->memory);
}

// A peer may never close its own end, and must not keep a new client out by that.
static bool lingers(const struct connection *connection)
{
    return connection->state >= TCP_STATE_FIN_WAIT_2;
}

static void add_to_gauge(struct tcp *tcp, const struct connection *connection, int64_t amount)
{
    struct net_counters *counters = &tcp->iface->counters;
    if (lingers(connection))
        counter_add(&counters->tcp_time_wait, amount);
    else if (connection->state == TCP_STATE_SYN_RECEIVED && connection->is_passive)
        counter_add(&counters->tcp_half_open, amount);
    else if (connection->state != TCP_STATE_CLOSED)
        counter_add(&counters->tcp_connections, amount);
}

void connection_set_state(struct tcp *tcp, struct connection *connection, enum tcp_state state)
{
    if (lingers(connection))
        TAILQ_REMOVE(&tcp->lingering, connection, slot_link);
    add_to_gauge(tcp, connection, -1);
    connection->state = state;
    add_to_gauge(tcp, connection, 1);
    if (lingers(connection))
        TAILQ_INSERT_TAIL(&tcp->lingering, connection, slot_link);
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
        CHECK(!TAILQ_EMPTY(&tcp->lingering));
        COUNT(tcp->iface, tcp_time_wait_recycled);
        connection_release(tcp, TAILQ_FIRST(&tcp->lingering));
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
        .challenged_ms = tcp->now_ms - CHALLENGE_INTERVAL_MS,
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
