// A core's TCP connections: their state, their table, and the queues in which they wait to send.
// Sequence variables have the names of RFC 9293, 3.3.1.
//
//   tcp_open -> tcp_input -> tcp_recovery      tcp_timers -> tcp_recovery      tcp_output
//
// Input and timers only note what is to be sent. Output sends it, at the flush.
#pragma once

#include "net/congestion.h"
#include "net/flight.h"
#include "net/neighbours.h"
#include "net/reassembly.h"
#include "net/tcp_secrets.h"

// Slots beyond `max_connections`. When half-open connections have used theirs, cookies take over.
// Connections that have nothing left to deliver linger in any free slot, and the oldest gives way
// when one is needed.
#define TCP_HALF_OPEN_SLOTS 1024
#define TCP_TIME_WAIT_SLOTS 256

// LISTEN is a property of the stack. A stream is given up before its FIN is sent, so the states
// from FIN-WAIT-1 on make no callback.
enum __attribute__((packed)) tcp_state {
    TCP_STATE_CLOSED,
    TCP_STATE_SYN_SENT,
    TCP_STATE_SYN_RECEIVED,
    TCP_STATE_ESTABLISHED,
    TCP_STATE_CLOSE_WAIT,
    TCP_STATE_FIN_WAIT_1,
    TCP_STATE_CLOSING,
    TCP_STATE_LAST_ACK,
    TCP_STATE_FIN_WAIT_2,
    TCP_STATE_TIME_WAIT,
};

enum __attribute__((packed)) tcp_phase {
    PHASE_OPEN,
    PHASE_RECOVERY, // until `recover` is acknowledged
    PHASE_TIMEOUT,  // likewise, but in slow start
};

enum __attribute__((packed)) tcp_queue {
    QUEUE_NONE,
    QUEUE_READY,       // may have something to send
    QUEUE_DELAYED_ACK, // hopes for a reply that its ACK can ride on
    QUEUE_UNRESOLVED,  // waits for ARP
    QUEUE_COUNT,
};

// A request and its reply touch only the first four cache lines.
struct connection {
    struct stream stream;
    union flow flow;
    uint32_t snd_una;
    uint32_t snd_nxt;

    uint32_t snd_wnd;
    uint32_t snd_wl1;
    uint32_t max_snd_wnd;
    uint32_t rcv_nxt;
    uint32_t rcv_edge;  // the end of the window that we have offered
    uint32_t rcv_acked; // what we last acknowledged
    uint32_t timestamp_recent;
    uint32_t timestamp_offset;
    uint32_t neighbour_epoch;
    struct rte_ether_addr next_hop;
    uint16_t mss; // payload bytes in a full segment
    enum tcp_state state;
    enum tcp_phase phase;
    enum tcp_queue queue;
    uint8_t snd_scale;
    uint8_t rcv_scale;
    uint8_t timeouts; // in a row
    uint8_t probes;   // loss probes since the last progress
    uint8_t duplicate_acks;
    bool has_timestamps : 1;
    bool has_sack : 1;
    bool has_scale : 1;
    bool is_passive : 1;
    bool is_owned : 1; // the handler knows of it, and has not given it up
    bool is_paused : 1;
    bool is_window_limited : 1; // by the congestion window
    bool is_ack_delayed : 1;
    bool owes_ack_now : 1; // or, during the handshake, its SYN
    bool owes_sack : 1;
    bool owes_probe : 1;
    bool owes_resend : 1; // one segment, whatever the congestion window says
    bool has_sent_fin : 1;
    bool has_seen_fin : 1; // at `peer_fin_seq`, perhaps beyond a gap
    bool has_probe_out : 1;
    bool may_undo : 1;
    bool repeats_ack : 1; // if the peer falls silent
    uint8_t reorder_steps;
    struct round_trip round_trip;

    TAILQ_ENTRY(connection) queue_link;
    uint64_t heard_us;
    uint64_t sent_us;     // when data last left
    uint64_t progress_us; // when the retransmission timer last started
    uint64_t reorder_at_us;
    struct reassembly reassembly;
    struct flight flight;
    struct timer timer;
    union {
        struct congestion congestion;
        TAILQ_ENTRY(connection) slot_link; // while it is free, or lingers
    };

    uint64_t ack_at_us;
    uint64_t close_by_us;
    uint64_t gap_since_us;
    uint64_t keepalive_sent_us;
    struct seq_range duplicate; // to report (RFC 2883); empty for none
    uint32_t peer_fin_seq;
    uint32_t challenged_ms;
    union {
        uint32_t recover;   // outside PHASE_OPEN
        uint32_t probe_end; // in it
    };
    uint32_t undo_timestamp;
} __rte_cache_aligned;

#define TCP_PAGE_SLOTS (CHUNK_PAGE_SIZE / (sizeof(struct connection) + sizeof(struct span)))

struct connection_page {
    struct connection slots[TCP_PAGE_SLOTS];
    struct span spans[TCP_PAGE_SLOTS];
    struct connection_page *next;
};

_Static_assert(sizeof(struct connection_page) <= CHUNK_PAGE_SIZE, "its owner lends chunk pages");

TAILQ_HEAD(connection_list, connection);

struct tcp {
    struct iface *iface;
    struct neighbours *neighbours;
    struct stream_handler *handler;
    // A callback may end this connection and start another, which must not get the same slot.
    struct connection *current;
    uint32_t table_changes;
    uint32_t now_ms;
    uint32_t receive_window;
    unsigned stride;      // as in struct transport
    bool owes_heavy_turn; // a flush put one off, and ended before its turn came
    uint8_t receive_scale;
    uint32_t unresolved_epoch;
    uint32_t ports_tried;
    uint64_t cookies_until_us;
    struct connection_list queues[QUEUE_COUNT];
    struct connection_list free;
    struct connection_list lingering;
    struct span_pool spans;
    struct fragment_pool fragments;
    struct table table;
    struct tcp_secrets secrets;
    uint32_t slot_count;
    uint32_t capacity; // the connections that its pages have room for
    struct connection_page *pages;
    void *memory;
    struct timer_wheel wheel;
};

size_t tcp_memory_size(const struct net_config *config);
size_t tcp_lent_size(const struct net_config *config);
// The caller has filled in the secrets, the table's too. False if memory is short.
bool tcp_create(struct tcp *tcp, struct neighbours *neighbours);
void tcp_destroy(struct tcp *tcp);
void tcp_add_page(struct tcp *tcp, struct connection_page *page);

static inline bool tcp_is_full(const struct tcp *tcp)
{
    return counter_read(&tcp->iface->counters.tcp_connections) >= tcp->capacity;
}

// The caller has checked the limit for its kind: tcp_is_full, or TCP_HALF_OPEN_SLOTS.
struct connection *connection_create(struct tcp *tcp, union flow flow, bool is_passive,
                                     uint32_t initial_seq);
void connection_set_state(struct tcp *tcp, struct connection *connection, enum tcp_state state);
// Frees it without a word to anybody. Its state reads CLOSED until the slot is used again.
void connection_release(struct tcp *tcp, struct connection *connection);
// Tells the handler, if it owns the stream, and frees it. Only during a poll.
void connection_fail(struct tcp *tcp, struct connection *connection, int error);

static inline struct connection *connection_find(const struct tcp *tcp, union flow flow)
{
    return table_find(&tcp->table, flow.key);
}

static inline struct connection *connection_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct connection, stream);
}

static inline bool connection_is_opening(const struct connection *connection)
{
    return connection->state == TCP_STATE_SYN_SENT || connection->state == TCP_STATE_SYN_RECEIVED;
}

static inline uint32_t connection_in_flight(const struct connection *connection)
{
    return connection->snd_nxt - connection->snd_una;
}

ALWAYS_INLINE void connection_move(struct tcp *tcp, struct connection *connection,
                                   enum tcp_queue queue)
{
    if (connection->queue != QUEUE_NONE)
        TAILQ_REMOVE(&tcp->queues[connection->queue], connection, queue_link);
    connection->queue = queue;
    if (queue != QUEUE_NONE)
        TAILQ_INSERT_TAIL(&tcp->queues[queue], connection, queue_link);
}

// Gives it a turn at the next flush.
ALWAYS_INLINE void connection_wake(struct tcp *tcp, struct connection *connection)
{
    if (connection->queue != QUEUE_READY)
        connection_move(tcp, connection, QUEUE_READY);
}

static inline void connection_ack_now(struct tcp *tcp, struct connection *connection)
{
    connection->owes_ack_now = true;
    connection_wake(tcp, connection);
}

static inline uint32_t connection_timestamp(const struct tcp *tcp,
                                            const struct connection *connection)
{
    return tcp->now_ms + connection->timestamp_offset;
}
