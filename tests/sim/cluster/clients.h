// Clients that append to lists and read them through the proxies, and tell the history.
#pragma once

#include "tests/sim/cluster/control.h"
#include "tests/sim/cluster/history.h"

// One client reads from each node, so that it can catch one that should have stopped serving.
#define CLIENT_COUNT (NODE_COUNT + 6)
#define CLIENT_PIPELINE 6
#define CLIENT_INPUT_SIZE ((size_t)1 << 20)
#define CLIENT_POOL_SIZE ((size_t)4 << 20)
#define LIST_NAME_SIZE 16

enum operation_kind {
    OPERATION_READ,
    OPERATION_APPEND,
    OPERATION_APPEND_TWO, // in a transaction
    OPERATION_FAN_OUT,    // to one list, and a key that never exists
    OPERATION_MAKE,
    OPERATION_FILL, // takes memory
};

struct operation {
    enum operation_kind kind;
    unsigned list;
    uint32_t id;
    unsigned replies_left;
    uint64_t sent_ns;
};

struct sim_client {
    struct clients *all;
    struct stream *stream;
    unsigned host; // that it connects to
    bool is_open;
    uint64_t next_ns;
    unsigned operation_count;
    struct operation operations[CLIENT_PIPELINE];
    uint32_t last_ids[LIST_COUNT];
    size_t input_length;
    char input[CLIENT_INPUT_SIZE];
};

struct clients {
    struct stream_handler handler;
    struct transport *transport;
    struct history *history;
    bool fills_memory;
    bool only_read;
    bool are_paused;
    bool is_missing[LIST_COUNT];
    bool has_last_read[LIST_COUNT];
    size_t last_lengths[LIST_COUNT];
    size_t error_count;
    size_t acknowledged_count;
    struct chunk_pool pool;
    struct sim_client each[CLIENT_COUNT];
    uint32_t ids[MOST_IDS];
    char pool_memory[CLIENT_POOL_SIZE];
};

struct bytes list_name(unsigned list, char text[LIST_NAME_SIZE]);

// `clients` is zeroed.
void clients_start(struct clients *clients, struct wire *wire, struct history *history);
void clients_step(struct clients *clients);
bool clients_are_idle(const struct clients *clients);
