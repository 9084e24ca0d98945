#include "net/tcp_timers.h"

#include <errno.h>

#include "net/tcp_deadlines.h"
#include "net/tcp_output.h"
#include "net/tcp_recovery.h"

#define TIMERS_PER_POLL 64
// A handshake is given 63 s, or 7 s if nobody answers ARP. Data is given at least the 100 s of
// RFC 9293, 3.8.3.
#define MAX_SYN_TIMEOUTS 5
#define MAX_UNRESOLVED_TIMEOUTS 2
#define MAX_TIMEOUTS 10

static void give_up(struct tcp *tcp, struct connection *connection, int error)
{
    COUNT(tcp->iface, tcp_timed_out);
    if (!connection_is_opening(connection))
        tcp_send_reset(tcp, connection);
    connection_fail(tcp, connection, error);
}

// Returns an errno value if it is time to give up, and otherwise 0.
static int take_timeout(struct tcp *tcp, struct connection *connection)
{
    if (connection_is_opening(connection)) {
        if (connection->queue == QUEUE_UNRESOLVED &&
            connection->timeouts >= MAX_UNRESOLVED_TIMEOUTS)
            return EHOSTUNREACH;
        if (connection->timeouts == MAX_SYN_TIMEOUTS)
            return ETIMEDOUT;
        connection_ack_now(tcp, connection);
    } else if (connection->flight.first == NULL) {
        // RFC 9293, 3.8.6.1: a window may stay shut for as long as the peer answers.
        COUNT(tcp->iface, tcp_window_probes);
        tcp_send_probe(tcp, connection);
    } else if (connection->timeouts == MAX_TIMEOUTS && connection->snd_wnd > 0) {
        return ETIMEDOUT;
    } else {
        tcp_time_out(tcp, connection);
    }
    bool is_half_open = connection->is_passive && connection_is_opening(connection);
    // To hear the peer is no proof that it hears us, except as the answer to a window probe.
    bool was_answered = connection->snd_wnd == 0 && connection->heard_us > connection->progress_us;
    if (!is_half_open && !was_answered)
        neighbours_doubt(tcp->neighbours, connection->flow.peer);
    connection->timeouts += connection->timeouts < MAX_TIMEOUTS;
    connection->progress_us = tcp->iface->now_us;
    return 0;
}

static int take_deadlines(struct tcp *tcp, struct connection *connection)
{
    uint64_t now_us = tcp->iface->now_us;
    if (now_us >= connection->close_by_us)
        return ETIMEDOUT;
    if (now_us >= deadline_of_gap(connection))
        reassembly_clear(&connection->reassembly, &tcp->fragments);
    if (now_us >= deadline_of_repeat(connection)) {
        connection->repeats_ack = false;
        connection->owes_sack = true;
        connection_wake(tcp, connection);
    }
    if (now_us >= deadline_of_keepalive(connection)) {
        // A core that was itself held up must ask before it concludes.
        if (now_us >= connection->heard_us + SILENCE_LIMIT_US &&
            connection->keepalive_sent_us > connection->heard_us)
            return ETIMEDOUT;
        COUNT(tcp->iface, tcp_keepalives);
        if (connection->keepalive_sent_us > connection->heard_us)
            neighbours_doubt(tcp->neighbours, connection->flow.peer);
        connection->keepalive_sent_us = now_us;
        tcp_send_probe(tcp, connection);
    }
    if (now_us >= deadline_of_timeout(connection))
        return take_timeout(tcp, connection);
    if (now_us >= connection->reorder_at_us) {
        tcp_detect_loss(tcp, connection);
    } else if (now_us >= deadline_of_probe(connection)) {
        COUNT(tcp->iface, tcp_loss_probes);
        connection->probes++;
        connection->sent_us = now_us;
        connection->owes_probe = true;
        connection_wake(tcp, connection);
    }
    return 0;
}

void tcp_run_timers(struct tcp *tcp)
{
    for (unsigned i = 0; i < TIMERS_PER_POLL; i++) {
        struct timer *timer = timer_wheel_pop(&tcp->wheel, tcp->iface->now_us);
        if (timer == NULL)
            return;
        struct connection *connection = CONTAINER_OF(timer, struct connection, timer);
        if (connection->state == TCP_STATE_TIME_WAIT) {
            if (tcp->iface->now_us >= connection->close_by_us)
                connection_release(tcp, connection);
            else
                timer_set(&tcp->wheel, timer, connection->close_by_us);
            continue;
        }
        int error = take_deadlines(tcp, connection);
        if (error != 0)
            give_up(tcp, connection, error);
        else
            connection_watch(tcp, connection);
    }
}
