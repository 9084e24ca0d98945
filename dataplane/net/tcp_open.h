// How connections begin and end: the handshake, from either side, and the user's close and abort.
#pragma once

#include "net/connection.h"

// For a segment that has no connection. Returns a new one, half-open, if the segment is an ACK
// with a good cookie, and should go on to that connection.
struct connection *tcp_listen_input(struct tcp *tcp, const struct segment *segment);
// Starts afresh on the flow of a connection that is half-open or in TIME-WAIT, if the SYN may.
bool tcp_reopen(struct tcp *tcp, struct connection *old, const struct segment *syn);
bool tcp_syn_sent_input(struct tcp *tcp, struct connection *connection,
                        const struct segment *segment);
// The segment's ACK should end the handshake. False if the segment is to go no further.
bool tcp_establish(struct tcp *tcp, struct connection *connection, const struct segment *segment);

// NULL, with errno set, if it cannot start.
struct connection *tcp_connect(struct tcp *tcp, const struct sockaddr_in *peer);
void tcp_pause(struct tcp *tcp, struct connection *connection, bool paused);
void tcp_close(struct tcp *tcp, struct connection *connection);
void tcp_abort(struct tcp *tcp, struct connection *connection);
