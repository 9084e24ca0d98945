// The sender's side of an ACK: what arrived, what was lost, and what that does to the windows.
#pragma once

#include "net/connection.h"

// The segment's ACK lies between SND.UNA and SND.NXT. Makes no callback.
void tcp_take_ack(struct tcp *tcp, struct connection *connection, const struct segment *segment);
void tcp_detect_loss(struct tcp *tcp, struct connection *connection);
// The retransmission timer has run out, with data in flight.
void tcp_time_out(struct tcp *tcp, struct connection *connection);
void tcp_lower_path_mtu(struct tcp *tcp, struct connection *connection, uint32_t mtu);

ALWAYS_INLINE void tcp_sample_rtt(struct connection *connection, uint32_t rtt_us)
{
    connection->flight.min_rtt_us = MIN(connection->flight.min_rtt_us, rtt_us);
    round_trip_sample(&connection->round_trip, rtt_us);
}

ALWAYS_INLINE void tcp_set_send_window(struct connection *connection, uint32_t seq, uint32_t window)
{
    connection->snd_wnd = window;
    connection->snd_wl1 = seq;
    connection->max_snd_wnd = MAX(connection->max_snd_wnd, window);
}
