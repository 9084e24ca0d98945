// Transports over a simulated network that behaves as TCP does: bytes come in order, in pieces of
// any size, late, or not until a cut heals; and what was sent may arrive after its sender has gone.
#pragma once

#include <sys/queue.h>

#include "base/transport.h"

#define WIRE_MAX_HOSTS 8
#define WIRE_MAX_CORES 2

struct wire_end;
struct wire_segment;

struct wire_port {
    struct transport transport;
    struct wire *wire;
    unsigned host;
    LIST_HEAD(, wire_end) ends;
    struct wire_segment *spent; // readable until the next flush
};

struct wire {
    unsigned core_counts[WIRE_MAX_HOSTS];                  // 0 while a host is down
    uint64_t cut_until_ns[WIRE_MAX_HOSTS][WIRE_MAX_HOSTS]; // from one host to another
    uint64_t most_delay_ns;
    unsigned watchful_host; // always notices that a peer has gone, as with keepalives
    struct wire_port ports[WIRE_MAX_HOSTS][WIRE_MAX_CORES];
};

union endpoint wire_endpoint(unsigned host);

void wire_plug(struct wire *wire, unsigned host, unsigned core_count);
// Its streams break, with no callback. If `resets`, their peers are told, as a kernel would.
void wire_sever(struct wire *wire, unsigned host, bool resets);
// Frees the connections, once they are severed.
void wire_unplug(struct wire *wire, unsigned host);
// Breaks about one in `odds` of a host's connections, at both ends.
void wire_reset_some(struct wire *wire, unsigned host, unsigned odds);
