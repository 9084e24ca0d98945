// Sends a workload to a server over a transport, and checks and times the replies.
//
// A lane is a TCP connection, or a place for one datagram in flight. Each request takes a credit
// that names its lane, and its reply returns the credit. In a closed loop every credit is spent at
// once. In an open loop a request is due at a fixed time, and is timed from then even if it had to
// wait for a credit.
#pragma once

#include <stdatomic.h>

#include "base/transport.h"
#include "tests/bench/histogram.h"
#include "tests/bench/workload.h"

#define DATAGRAM_ID_SIZE 8
#define LOAD_MAX_IN_FLIGHT (1 << 22)

struct load_plan {
    union endpoint server;
    const char *user;     // NULL for the default one
    const char *password; // empty for none
    bool udp;
    bool skip_checks; // accept any reply but an error
    bool sleeps;      // whenever it has nothing to do
    bool show_progress;
    uint64_t connections;
    uint64_t pipeline;
    uint64_t requests; // 0 for no limit
    double seconds;    // 0 for no limit
    double warmup_seconds;
    double rate; // requests a second; 0 for a closed loop
    double timeout_seconds;
    const atomic_bool *interrupted;
};

// Of the time after the warm-up, except that every wrong reply counts.
struct load_result {
    uint64_t elapsed_ns;
    uint64_t busy_ns; // in turns of the loop that received or sent something
    uint64_t reply_bytes;
    uint64_t wrong_replies;
    uint64_t lost;   // datagrams that got no answer
    uint64_t unsent; // requests of an open loop that were due when time ran out
    struct failure first_wrong;
    struct histogram latency[2 * WORKLOAD_MAX_PATTERNS]; // for each of the workload's patterns
};

// `result` starts as zeroes. False if the server cannot be reached, hangs up, goes silent or does
// not speak RESP.
bool load_run(struct transport *transport, const struct load_plan *plan, struct workload *workload,
              struct load_result *result, struct failure *failure);
