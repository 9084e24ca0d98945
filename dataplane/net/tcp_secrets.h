// The numbers that an outsider must not be able to guess, all from SipHash under one key.
#pragma once

#include <sodium.h>

#include "net/segment.h"

// A cookie is good for one to two of these.
#define COOKIE_PERIOD_US (64 * US_PER_SECOND)

struct tcp_secrets {
    unsigned char key[crypto_shorthash_siphash24_KEYBYTES];
};

// RFC 6528.
uint32_t secret_initial_seq(const struct tcp_secrets *secrets, union flow flow, uint64_t now_us);
// RFC 7323, 7.1: hides the clock, yet rises from one use of a flow to the next.
uint32_t secret_timestamp_offset(const struct tcp_secrets *secrets, union flow flow);
// RFC 6056, 3.3.3.
uint32_t secret_port_offset(const struct tcp_secrets *secrets, union flow flow);

// A SYN cookie (RFC 4987, 3.6) is our initial sequence number: 24 bits of hash, then the peer's
// offer, as 3 bits of MSS, 4 of window scale and 1 of SACK.
uint32_t cookie_make(const struct tcp_secrets *secrets, const struct segment *syn, uint64_t now_us);
bool cookie_check(const struct tcp_secrets *secrets, const struct segment *ack, uint64_t now_us,
                  struct syn_options *offer);
