// The engine's own state. A core serves its clients in rounds:
//
//   gather (parse and route) -> hand over (to the keys' cores) -> run the rest, and reply in order
//
// A round ends before the next begins, so arguments can point into received frames, and no
// request is ever in flight for a connection that closes.
#pragma once

#include <rte_ring.h>

#include "base/lock.h"
#include "commands/execute.h"
#include "engine/role.h"

#define ROUND_MAX_REQUESTS 256
#define ROUND_SPACE_SIZE ((size_t)1 << 20)
#define ROUND_RESULTS_SIZE ((size_t)512 << 10)
#define ROUND_ERROR_SIZE 96
#define CORE_EXEC_SPACE_SIZE ((size_t)128 << 10)
#define CORE_MAX_DATAGRAMS 512

enum client_state {
    CLIENT_FREE,
    CLIENT_IDLE,    // needs input
    CLIENT_READY,   // in the core's `ready` queue
    CLIENT_RUNNING, // in the round
    CLIENT_BLOCKED, // until it reads its replies, or its role lets it go on
    // The node makes those in the remaining states wait, so they are not idle.
    CLIENT_WAITING,   // for buffers, in the core's `waiting` queue
    CLIENT_THROTTLED, // by its tenant's rate limit, in that tenant's line
    CLIENT_CHECKING,  // its AUTH waits, in the `checking` queue
};

// A request that was cut into parts, whose replies are being added up.
struct division {
    uint32_t parts_left;
    bool has_replied; // with a part's error
    int64_t total;
};

struct client {
    struct stream *stream;
    TAILQ_ENTRY(client) queue;
    // Input is here while it is one piece that the transport still holds, and in `input` otherwise.
    struct bytes borrowed;
    uint8_t state;
    bool paused;
    bool ended;
    bool broken;              // lost input or a reply for lack of memory; reset after the round
    bool discarding;          // the rest of a request that was too large
    bool used_session;        // a command may have changed it
    bool scan_is_done;        // `scanner` has reached the end of the first request in `input`
    bool held;                // its role has it wait, and will settle it
    bool stays;               // its role wants its requests run on its own core
    bool awaits;              // replies that its role will give, so it is not closed yet
    bool is_throttled : 1;    // its turn found no credit
    bool has_waited : 1;      // in its tenant's line, and is now first
    bool owes_refusal : 1;    // of a request that gather_shed has dropped
    bool is_behind : 1;       // see fairness.h
    uint8_t light_turns;      // in a row
    uint32_t number;          // its place among the core's clients
    int64_t starved_since_ms; // 0 if it has had a reply since buffers were last short
    struct division division;
    struct byte_queue input;
    struct session session; // a plain request touches nothing after its first line
    struct request_scanner scanner;
    struct byte_cursor scan_cursor;
    struct byte_queue kept; // what its role holds for it
    void *role_state;
    struct stream_handler *heir; // see client_detach
    void *heir_owner;
};

TAILQ_HEAD(client_queue, client);

#define CLIENTS_PER_PAGE (ARENA_PAGE_SIZE / sizeof(struct client))

// A tenant's rate limit on one core: see throttle.h.
struct throttle {
    uint64_t rate;
    uint32_t rate_epoch;
    int64_t credit;  // in requests; a command with many keys can leave a debt
    uint64_t due_ns; // when it may be spent
    struct client_queue line;
};

struct throttles {
    uint64_t next_due_ns;
    struct client_queue checking;
    uint64_t checks_seen;
    struct tenant_set waiting; // those whose line may not be empty
    struct throttle of[TENANT_MAX_COUNT];
};

enum request_kind {
    REQUEST_TO_RUN,
    REQUEST_ANSWERED, // `result` is its reply
    REQUEST_FATAL,    // the same, and the connection closes
};

struct request {
    struct route route;
    const struct bytes *argv;
    uint32_t argc;
    uint32_t length;
    struct session *session;
    struct bytes result;
    enum request_kind kind;
};

struct datagram {
    struct bytes payload;
    struct datagram_peer peer;
    union endpoint address; // the peer's, as sessions and insight have it
};

// One client's requests in a round.
struct turn {
    struct client *client;
    const struct datagram *datagram; // set for the core's `datagram_client`
    uint16_t first;
    uint16_t count;
    uint16_t handed; // the first so many have been answered in batches
    uint16_t sent;   // the next so many are in batches now
    uint16_t payer;  // the tenant that was charged for them, or 0
    bool stays;      // the rest run on this core
};

struct request_run {
    const struct request *first;
    size_t count;
    // The datagrams' session has another peer by the time that they are counted.
    const union endpoint *peer;
    uint64_t peer_hash;
};

struct round {
    unsigned request_count;
    unsigned turn_count;
    unsigned prefetched; // requests before this one
    unsigned unobserved_count;
    bool holds_staging;
    struct request_space space;
    struct turn turns[ROUND_MAX_REQUESTS];
    struct request requests[ROUND_MAX_REQUESTS];
    struct request_run unobserved[ROUND_MAX_REQUESTS]; // see observe_plain
    char errors[ROUND_MAX_REQUESTS][ROUND_ERROR_SIZE]; // a turn may end with one
};

// Requests of one round for one store. From when it is queued until `done`, it belongs to whoever
// holds that store.
struct batch {
    _Alignas(CACHE_LINE) _Atomic bool done; // its release pairs with the sender's acquire
    unsigned count;
    int64_t now_ms;
    struct chunk *results;
    struct request *requests[ROUND_MAX_REQUESTS];
};

// What other cores use to reach a core's store.
struct gate {
    _Alignas(CACHE_LINE) struct lock lock;
    _Atomic bool asleep;    // a hint that the owner will not look at its inbox soon
    struct rte_ring *inbox; // of batches; only the holder of `lock` takes from it
};

// When the loop last worked, and what it has to come back to.
struct pace {
    int64_t unix_offset_ns;
    uint64_t last_work_ns;
    uint64_t next_tick_ns;
    uint64_t next_chore_ns;
    bool store_has_work;
    bool store_has_chores;
};

struct fairness {
    uint64_t light_until_ns;
    unsigned other_requests; // since the last look at the port, of clients that are not behind
};

struct core {
    struct stream_handler handler;
    struct transport *transport;
    struct engine *engine;
    struct server *server;
    struct server_core *shared;
    struct core_role *role;                     // NULL on a lone node
    const struct cluster_map *_Atomic next_map; // the admin thread sets it, and the core clears it
    const struct cluster_map *old_map;          // written before `next_map`
    bool forwards;                              // its role has `run`
    bool guards;                                // its role has `execute`
    struct recorder *recorder;
    struct tail *tail;
    struct largest *largest;
    unsigned index;
    store_set held;
    uint64_t now_ns;
    int64_t now_ms; // Unix time
    struct pace pace;
    struct fairness fairness;

    struct client_queue ready;
    struct client_queue waiting;
    struct client_queue unused;
    struct client **client_pages;
    bool needs_provision;
    size_t client_room; // in those pages
    size_t client_capacity;
    size_t clients_ever_used;
    size_t next_inspected;
    size_t next_sampled;

    struct buffer_supply buffers;
    struct client *favoured; // the one that may take more while buffers are crowded
    bool starved;            // even a small transfer was refused, since the last tick

    size_t datagram_count;
    size_t datagrams_gathered;
    struct datagram datagrams[CORE_MAX_DATAGRAMS];
    struct client datagram_client;
    struct stream datagram_stream;
    struct chunk_pool no_chunks; // for queues that must not grow

    struct call call;
    struct round round;
    struct batch *batches; // one for each store
    struct throttles throttles;
    _Alignas(CACHE_LINE) char round_space[ROUND_SPACE_SIZE];
    char round_results[ROUND_RESULTS_SIZE];
    char exec_space[CORE_EXEC_SPACE_SIZE];
    char scratch[CALL_SCRATCH_SIZE];
    char datagram_reply[CHUNK_PAGE_SIZE];
};

struct engine {
    struct server server;
    _Atomic bool stopping;
    struct core *cores[SETTINGS_MAX_CORES];
    struct gate gates[SETTINGS_MAX_CORES];
    // Held to queue batches for several stores as one step, so that all stores see one order.
    _Alignas(CACHE_LINE) struct lock order;
    // Where a request too large for a round is put together. Taken before any store.
    _Alignas(CACHE_LINE) struct lock staging_lock;
    struct request_space staging;
    size_t shared_region_size;
    size_t core_region_size;
};

static inline store_set core_home(const struct core *core)
{
    return (store_set)1 << core->index;
}

static inline struct client *core_client(const struct core *core, size_t number)
{
    return &core->client_pages[number / CLIENTS_PER_PAGE][number % CLIENTS_PER_PAGE];
}

static inline struct request_space space_at(char *memory, size_t size)
{
    return (struct request_space){(struct bytes *)memory, memory + size};
}

// A queue that is just `chunk`, emptied, and overflows rather than grow.
static inline struct byte_queue core_fixed_queue(struct core *core, struct chunk *chunk)
{
    *chunk = (struct chunk){.capacity = chunk->capacity};
    return (struct byte_queue){chunk, chunk, 0, &core->no_chunks};
}
