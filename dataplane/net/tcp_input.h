// What a segment does to its connection (RFC 9293, 3.10.7).
#pragma once

#include "net/connection.h"

// `keys[i]` is the flow of `segments[i]`. At most NET_MAX_BURST.
void tcp_input(struct tcp *tcp, struct segment *segments, const uint64_t *keys, unsigned count);
