// What the load's loop shares with its two kinds of lane.
#pragma once

#include "tests/bench/load.h"

struct flight {
    struct request request;
    uint64_t due_ns;
};

struct lane {
    struct stream *stream;
    uint64_t datagram_id; // of the datagram in flight; 0 for none
    uint64_t datagram_sent_ns;
    struct flight *flights;
    uint32_t sent; // both count on, and index `flights` under `flight_mask`
    uint32_t answered;
    unsigned command; // of the oldest flight, whose reply comes next
    bool awaits_auth;
    struct reply_reader reader;
};

struct load {
    struct stream_handler handler;
    struct transport *transport;
    const struct load_plan *plan;
    struct workload *workload;
    struct load_result *result;
    struct failure *failure;
    bool has_failed;

    struct lane *lanes;
    uint32_t lane_count;
    uint32_t started_count;
    uint32_t ready_count;
    uint32_t flight_mask;
    uint32_t *credits; // a ring of lane numbers
    uint64_t credit_mask;
    uint64_t credits_spent;
    uint64_t credits_given;

    struct datagram_peer server; // with its next hop, once it has answered
    struct request next;         // drawn and not yet sent, if it has a pattern
    uint64_t sent;
    uint64_t settled; // answered or lost
    uint64_t now_ns;
    uint64_t arrival_ns; // when this turn's replies came; 0 until one does

    struct chunk_pool pool;
    char *scratch; // for a request that spans chunks
};

void load_fail(struct load *load, const char *format, ...) PRINTF_LIKE(2);
// Checks and times the replies in `bytes`, and gives back credits.
void load_take_replies(struct load *load, struct lane *lane, struct bytes bytes);

static inline void load_give_credit(struct load *load, const struct lane *lane)
{
    load->credits[load->credits_given++ & load->credit_mask] = lane - load->lanes;
}

// Each `send` returns false if there is no room now.
void stream_lanes_init(struct load *load);
// Starts more connections. Call it until all are ready.
void stream_lanes_connect(struct load *load);
void stream_lanes_close(struct load *load);
bool stream_lane_send(struct load *load, struct lane *lane, const struct request *request);

void datagram_lanes_init(struct load *load);
// Counts the datagrams sent before `before_ns` as lost.
void datagram_lanes_expire(struct load *load, uint64_t before_ns);
bool datagram_lane_send(struct load *load, struct lane *lane, const struct request *request);
