// Turns what connections owe into frames.
#pragma once

#include "net/connection.h"

// Gives ready connections their turns. False if it had to stop for lack of a frame.
bool tcp_flush(struct tcp *tcp);
// When tcp_flush will next have work.
uint64_t tcp_flush_deadline(const struct tcp *tcp);

// These send at once, or not at all if there is no frame.
bool tcp_send_ack(struct tcp *tcp, struct connection *connection);
// An ACK with an old sequence number, which the peer must answer (RFC 9293, 3.8.4).
void tcp_send_probe(struct tcp *tcp, struct connection *connection);
void tcp_send_reset(struct tcp *tcp, struct connection *connection);

// The most that we take in one segment.
static inline uint16_t tcp_local_mss(const struct tcp *tcp)
{
    return tcp->iface->config.mtu - IP_HEADER_SIZE - TCP_HEADER_SIZE;
}

// A SYN's window is never scaled (RFC 7323, 2.2).
static inline uint16_t tcp_syn_window(const struct tcp *tcp)
{
    return MIN(tcp->receive_window, UINT16_MAX);
}
