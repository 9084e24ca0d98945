// Each test puts a connection in a named state, and expects exact segments from there.
#include <errno.h>

#include "tests/sim/script.h"

static void expect_full_segments(struct script *s, uint32_t seq, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        EXPECT(s, .flags = ACK, .seq = seq + i * PEER_MSS, .ack = 1, .length = PEER_MSS);
    EXPECT_NOTHING(s);
}

static void listen_resets_strangers_and_a_full_table(void **state)
{
    struct net_config config = host_config(2);
    config.max_connections = 1;
    struct script *s = script_start(state, config);
    SEND(s, .flags = ACK, .seq = 5, .ack = 9);
    EXPECT(s, .flags = RST, .seq = 9);
    SEND(s, .flags = RST, .seq = 5);
    script_reach(s, ESTABLISHED);
    s->peer_port++;
    s->first_seq = 0;
    SEND(s, .flags = SYN);
    EXPECT(s, .flags = RST | ACK, .ack = 1);
    EXPECT_COUNT(s, "drop_tcp_table_full", 1);
}

static void listen_uses_cookies_when_half_open_is_full(void **state)
{
    struct script *s = script_start_in(state, LISTEN);
    for (; host_counter(&s->host, "tcp_cookies_sent") == 0; s->peer_port++) {
        SEND(s, .flags = SYN);
        EXPECT(s, .flags = SYN | ACK, .ack = 1);
    }
    SEND(s, .flags = ACK, .seq = 1, .ack = 1);
    EXPECT(s, .flags = RST, .seq = 1);
    script_reach(s, ESTABLISHED);
    EXPECT_COUNT(s, "tcp_cookies_accepted", 1);
}

static void syn_received_repeats_and_expires(void **state)
{
    struct script *s = script_start_in(state, SYN_RECEIVED);
    SEND(s, .flags = ACK, .seq = 1, .ack = 7);
    EXPECT(s, .flags = RST, .seq = 7);
    script_wait(s, 64000);
    for (int i = 0; i < 5; i++)
        EXPECT(s, .flags = SYN | ACK, .ack = 1);
    EXPECT_NOTHING(s);
    EXPECT_COUNT(s, "tcp_half_open", 0);
}

static void syn_sent_is_refused_only_by_the_right_reset(void **state)
{
    struct script *s = script_start_in(state, SYN_SENT);
    SEND(s, .flags = RST | ACK, .ack = 2);
    SEND(s, .flags = RST);
    assert_int_equal(s->error, 0);
    SEND(s, .flags = RST | ACK, .ack = 1);
    assert_int_equal(s->error, ECONNREFUSED);
}

static void syn_sent_opens_simultaneously(void **state)
{
    struct script *s = script_start_in(state, SYN_SENT);
    SEND(s, .flags = SYN);
    EXPECT(s, .flags = SYN | ACK, .ack = 1);
    SEND(s, .flags = SYN | ACK, .ack = 1);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1);
    assert_non_null(s->stream);
}

static void an_ack_rides_on_its_reply_or_follows_soon(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .length = 10);
    EXPECT_NOTHING(s);
    script_wait(s, 1);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 11);
    s->reply_size = 5;
    SEND(s, .flags = ACK, .seq = 11, .ack = 1, .length = 10);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 21, .length = 5);
    script_wait(s, 45);
    EXPECT_NOTHING(s);
}

static void segments_and_a_fin_wait_behind_a_gap(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    SEND(s, .flags = FIN | ACK, .seq = 501, .ack = 1, .length = 500);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1, .sack = {501, 1001});
    SEND(s, .flags = ACK, .seq = 201, .ack = 1, .length = 400);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1, .sack = {201, 1001});
    assert_false(s->has_ended);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .length = 300);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1002);
    assert_true(s->has_ended && s->received == 1000);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .length = 300);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1002, .sack = {1, 301});
}

static void a_gap_that_stays_gives_its_frames_back(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    SEND(s, .flags = ACK, .seq = 501, .ack = 1, .length = 10);
    EXPECT_COUNT(s, "net_frames_held", 1);
    script_wait(s, 31000);
    EXPECT_COUNT(s, "net_frames_held", 0);
}

static void guessed_segments_are_challenged(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    const struct step guesses[] = {{.flags = RST, .seq = 2},
                                   {.flags = SYN, .seq = 1},
                                   {.flags = ACK, .seq = 1, .ack = 2, .length = 1},
                                   {.flags = ACK, .seq = 1, .ack = -70000, .length = 1}};
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        script_send(s, guesses[i]);
        script_send(s, guesses[i]);
        EXPECT(s, .flags = ACK, .seq = 1, .ack = 1);
        script_wait(s, 100);
        EXPECT_NOTHING(s);
    }
    assert_true(s->error == 0 && s->received == 0);
    SEND(s, .flags = RST, .seq = 1);
    assert_int_equal(s->error, ECONNRESET);
}

static void an_old_timestamp_is_dropped(void **state)
{
    struct script *s = script_start_in(state, LISTEN);
    SEND(s, .flags = SYN, .timestamp = 50);
    EXPECT(s, .flags = SYN | ACK, .ack = 1);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .timestamp = 60);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .timestamp = 55, .length = 1);
    EXPECT_COUNT(s, "drop_tcp_old_timestamp", 1);
    assert_int_equal(s->received, 0);
}

static void slow_start_doubles_and_sack_resends_only_the_hole(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    script_write(s, 30000);
    expect_full_segments(s, 1, 10);
    SEND(s, .flags = ACK, .seq = 1, .ack = 10001);
    expect_full_segments(s, 10001, 20);
    script_wait(s, 1);
    SEND(s, .flags = ACK, .seq = 1, .ack = 11001, .sack = {12001, 30001});
    expect_full_segments(s, 11001, 1);
}

static void a_lost_tail_is_probed_before_the_timeout(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    script_write(s, 3000);
    expect_full_segments(s, 1, 3);
    script_wait(s, 4);
    expect_full_segments(s, 2001, 1);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .sack = {2001, 3001});
    expect_full_segments(s, 1, 2);
    EXPECT_COUNT(s, "tcp_timeouts", 0);
}

static void a_silent_peer_times_out(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    script_write(s, 10);
    script_wait(s, 100000);
    EXPECT_COUNT(s, "tcp_timeouts", 8);
    assert_int_equal(s->error, 0);
    script_wait(s, 81000);
    assert_int_equal(s->error, ETIMEDOUT);
}

static void keepalive_finds_a_vanished_peer(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    script_wait(s, 121000);
    EXPECT(s, .flags = ACK, .seq = 0, .ack = 1);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1);
    script_wait(s, 179000);
    assert_int_equal(s->error, 0);
    script_wait(s, 2000);
    assert_int_equal(s->error, ETIMEDOUT);
}

static void a_shut_window_is_probed_while_the_peer_answers(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .is_shut = true);
    script_write(s, 10);
    for (int minute = 0; minute < 20; minute++) {
        script_wait(s, 61000);
        do
            EXPECT(s, .flags = ACK, .seq = 0, .ack = 1);
        while (s->host.sent_count > 0);
        SEND(s, .flags = ACK, .seq = 1, .ack = 1, .is_shut = true);
    }
    SEND(s, .flags = ACK, .seq = 1, .ack = 1);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1, .length = 10);
}

static void pause_shuts_the_window_without_shrinking_it(void **state)
{
    struct net_config config = host_config(2);
    config.receive_window = 500;
    struct script *s = script_start(state, config);
    script_reach(s, ESTABLISHED);
    net_pause(s->host.net, s->stream, true);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .length = 600);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 501, .is_shut = true);
    net_pause(s->host.net, s->stream, false);
    script_wait(s, 0);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 501);
}

static void a_smaller_path_mtu_resends_at_once(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    script_write(s, 1000);
    struct frame big = script_take(s);
    uint8_t message[36] = {3, 4, 0, 0, 0, 0, 640 >> 8, 640 & 0xff};
    memcpy(message + 8, frame_ip(&big), 28);
    message[32] ^= 0x40;
    script_inject(s, frame_of_ip(IPPROTO_ICMP, message, sizeof(message)));
    EXPECT_COUNT(s, "drop_icmp_no_flow", 1);
    message[32] ^= 0x40;
    script_inject(s, frame_of_ip(IPPROTO_ICMP, message, sizeof(message)));
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1, .length = 600);
    EXPECT(s, .flags = ACK, .seq = 601, .ack = 1, .length = 400);
}

static void an_offload_that_does_nothing_is_abandoned(void **state)
{
    struct net_config config = host_config(2);
    config.tx_checksum_offload = true;
    struct script *s = script_start(state, config);
    script_reach(s, ESTABLISHED);
    for (uint32_t seq = 1; seq <= 4; seq++) {
        script_write(s, 1);
        assert_true(s->host.sent[0]->ol_flags & RTE_MBUF_F_TX_TCP_CKSUM);
        script_take(s);
        script_wait(s, 60);
        EXPECT(s, .flags = ACK, .seq = seq, .ack = 1, .length = 1);
        SEND(s, .flags = ACK, .seq = 1, .ack = seq + 1);
    }
    script_write(s, 1);
    EXPECT(s, .flags = ACK, .seq = 5, .ack = 1, .length = 1);
}

static void no_mbufs_and_a_full_port_only_delay(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    struct rte_mbuf *all[HOST_FRAMES];
    assert_int_equal(rte_pktmbuf_alloc_bulk(s->host.config.pool, all, HOST_FRAMES), 0);
    script_write(s, 2000);
    script_wait(s, 100);
    rte_pktmbuf_free_bulk(all, HOST_FRAMES);
    s->host.port_room = 0;
    host_step(&s->host, NULL, 0);
    EXPECT_NOTHING(s);
    s->host.port_room = 1;
    host_step(&s->host, NULL, 0);
    script_wait(s, 1);
    expect_full_segments(s, 1, 2);
}

static void close_wait_still_sends(void **state)
{
    struct script *s = script_start_in(state, CLOSE_WAIT);
    script_write(s, 7);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 2, .length = 7);
    net_abort(s->host.net, s->stream);
    script_wait(s, 0);
    EXPECT(s, .flags = RST | ACK, .seq = 8, .ack = 2);
}

static void last_ack_repeats_a_lost_fin(void **state)
{
    struct script *s = script_start_in(state, LAST_ACK);
    script_wait(s, 60);
    EXPECT(s, .flags = FIN | ACK, .seq = 1, .ack = 2);
    SEND(s, .flags = ACK, .seq = 2, .ack = 2);
    EXPECT_COUNT(s, "tcp_connections", 0);
    EXPECT_COUNT(s, "tcp_time_wait", 0);
}

static void fin_wait_2_discards_input_and_has_a_limit(void **state)
{
    struct script *s = script_start_in(state, FIN_WAIT_2);
    SEND(s, .flags = ACK, .seq = 1, .ack = 2, .length = 9);
    script_wait(s, 61000);
    EXPECT(s, .flags = ACK, .seq = 2, .ack = 10);
    EXPECT(s, .flags = RST | ACK, .seq = 2, .ack = 10);
    assert_true(s->received == 0 && s->error == 0);
}

static void closing_leads_to_time_wait_which_ends(void **state)
{
    struct script *s = script_start_in(state, CLOSING);
    SEND(s, .flags = ACK, .seq = 2, .ack = 2);
    script_wait(s, 59000);
    SEND(s, .flags = FIN | ACK, .seq = 1, .ack = 2);
    EXPECT(s, .flags = ACK, .seq = 2, .ack = 2);
    script_wait(s, 2000);
    EXPECT_COUNT(s, "tcp_time_wait", 0);
}

static void time_wait_gives_way(void **state)
{
    struct script *s = script_start_in(state, TIME_WAIT);
    s->peer_first_seq += 1000;
    script_reach(s, TIME_WAIT);
    EXPECT_COUNT(s, "tcp_time_wait", 1);
    for (int i = 0; i < 3000; i++) {
        s->peer_port++;
        script_reach(s, TIME_WAIT);
    }
    assert_true(host_counter(&s->host, "tcp_time_wait_recycled") > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED(listen_resets_strangers_and_a_full_table),
        SCRIPTED(listen_uses_cookies_when_half_open_is_full),
        SCRIPTED(syn_received_repeats_and_expires),
        SCRIPTED(syn_sent_is_refused_only_by_the_right_reset),
        SCRIPTED(syn_sent_opens_simultaneously),
        SCRIPTED(an_ack_rides_on_its_reply_or_follows_soon),
        SCRIPTED(segments_and_a_fin_wait_behind_a_gap),
        SCRIPTED(a_gap_that_stays_gives_its_frames_back),
        SCRIPTED(guessed_segments_are_challenged),
        SCRIPTED(an_old_timestamp_is_dropped),
        SCRIPTED(slow_start_doubles_and_sack_resends_only_the_hole),
        SCRIPTED(a_lost_tail_is_probed_before_the_timeout),
        SCRIPTED(a_silent_peer_times_out),
        SCRIPTED(keepalive_finds_a_vanished_peer),
        SCRIPTED(a_shut_window_is_probed_while_the_peer_answers),
        SCRIPTED(pause_shuts_the_window_without_shrinking_it),
        SCRIPTED(a_smaller_path_mtu_resends_at_once),
        SCRIPTED(an_offload_that_does_nothing_is_abandoned),
        SCRIPTED(no_mbufs_and_a_full_port_only_delay),
        SCRIPTED(close_wait_still_sends),
        SCRIPTED(last_ack_repeats_a_lost_fin),
        SCRIPTED(fin_wait_2_discards_input_and_has_a_limit),
        SCRIPTED(closing_leads_to_time_wait_which_ends),
        SCRIPTED(time_wait_gives_way),
    };
    return cmocka_run_group_tests(tests, host_start_eal, NULL);
}
