// Shortages, careless peers and a network that changes under a connection.
#include <errno.h>
#include <rte_arp.h>
#include <stdlib.h>

#include "net/neighbours.h"
#include "tests/sim/script.h"

static void ping(struct script *s)
{
    const uint8_t echo[8] = {8};
    script_inject(s, frame_of_ip(IPPROTO_ICMP, echo, sizeof(echo)));
}

static void a_reply_is_sent_though_its_ack_found_room_first(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    s->host.port_room = 0;
    for (int i = 0; i < IFACE_QUEUE_SIZE; i++)
        ping(s);
    s->host.port_room = UINT16_MAX;
    s->host.refusals = 1;
    s->reply_size = 5;
    SEND(s, .flags = FIN | ACK, .seq = 1, .ack = 1, .length = 10);
    script_wait(s, 1);
    for (int i = 0; i < IFACE_QUEUE_SIZE; i++)
        script_take(s);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 12);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 12, .length = 5);
}

static void churn_with_one_free_mbuf_never_hangs(void **state)
{
    struct script *s = script_start_in(state, LISTEN);
    script_inject(s, frame_of_arp(RTE_ARP_OP_REPLY, 1));
    struct rte_mbuf *taken[HOST_FRAMES - 1];
    assert_int_equal(rte_pktmbuf_alloc_bulk(s->host.config.pool, taken, COUNT_OF(taken)), 0);
    for (int i = 0; i < 2000; i++, s->peer_port++)
        script_reach(s, TIME_WAIT);
    rte_pktmbuf_free_bulk(taken, COUNT_OF(taken));
}

static void peers_that_never_close_give_way(void **state)
{
    struct script *s = script_start_in(state, LISTEN);
    for (int i = 0; i < 2000; i++, s->peer_port++)
        script_reach(s, FIN_WAIT_2);
    EXPECT_COUNT(s, "tcp_connections", 0);
}

// Closes with 200 KB queued, and acknowledges `bytes` each second until the stack gives up.
static uint32_t read_after_close(struct script *s, uint32_t bytes)
{
    script_write(s, 200000);
    net_close(s->host.net, s->stream);
    uint32_t acknowledged = 0;
    while (acknowledged < 200000 && host_counter(&s->host, "tcp_connections") == 1) {
        acknowledged += bytes;
        SEND(s, .flags = ACK, .seq = 1, .ack = 1 + acknowledged);
        script_wait(s, 1000);
        host_discard_sent(&s->host);
    }
    return acknowledged;
}

static void a_slow_reader_gets_all_of_a_closed_stream(void **state)
{
    assert_int_equal(read_after_close(script_start_in(state, ESTABLISHED), 1000), 200000);
}

static void a_trickle_does_not_keep_a_closed_stream(void **state)
{
    assert_in_range(read_after_close(script_start_in(state, ESTABLISHED), 10), 600, 620);
}

static void a_repeat_from_another_station_prompts_arp(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1, .length = 10);
    script_wait(s, 2000);
    uint64_t before = host_counter(&s->host, "arp_requests_sent");
    struct frame repeat =
        frame_of_step(s, (struct step){.flags = ACK, .seq = 1, .ack = 1, .length = 10});
    script_inject(s, repeat);
    EXPECT_COUNT(s, "arp_requests_sent", before);
    repeat.data[11] = 77;
    script_inject(s, repeat);
    EXPECT_COUNT(s, "arp_requests_sent", before + 1);
}

static void a_timeout_prompts_arp_though_the_peer_is_heard(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    script_write(s, 1);
    SEND(s, .flags = ACK, .seq = 1, .ack = 2);
    script_wait(s, 2000);
    uint64_t before = host_counter(&s->host, "arp_requests_sent");
    script_write(s, 1);
    script_wait(s, 1);
    SEND(s, .flags = ACK, .seq = 1, .ack = 2, .length = 10);
    script_wait(s, 250);
    EXPECT_COUNT(s, "arp_requests_sent", before + 1);
}

static void more_hosts_than_entries_cause_no_arp(void **state)
{
    struct net_config config = host_config(2);
    config.local.prefix_length = 16;
    struct script *s = script_start(state, config);
    for (uint32_t host = 0; host < NEIGHBOURS_MAX; host++) {
        struct frame reply = frame_of_arp(RTE_ARP_OP_REPLY, 9);
        store_u32(reply.data + 28, ADDRESS(1000 + host));
        script_inject(s, reply);
    }
    script_reach(s, ESTABLISHED);
    script_write(s, 1);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1, .length = 1);
    EXPECT_COUNT(s, "arp_requests_sent", 0);
}

static void while_cookies_are_out_only_strangers_are_reset(void **state)
{
    struct script *s = script_start_in(state, LISTEN);
    struct frame answer;
    do {
        s->peer_port++;
        SEND(s, .flags = SYN, .timestamp = 1);
        answer = script_take(s);
    } while (host_counter(&s->host, "tcp_cookies_sent") == 0);
    const size_t stamp_at = 58;
    struct frame second = frame_of_step(
        s, (struct step){.flags = ACK, .seq = 9, .ack = 1, .length = 8, .timestamp = 2});
    uint32_t stamp = load_u32(answer.data + stamp_at);
    store_u32(second.data + stamp_at + 4, stamp);
    frame_seal(&second);
    script_inject(s, second);
    EXPECT_NOTHING(s);
    store_u32(second.data + stamp_at + 4, stamp ^ htonl(1U << 30));
    frame_seal(&second);
    script_inject(s, second);
    EXPECT(s, .flags = RST, .seq = 1);
}

static void the_ack_for_a_gap_is_repeated_once(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    SEND(s, .flags = ACK, .seq = 11, .ack = 1, .length = 10);
    script_wait(s, 100);
    for (int i = 0; i < 2; i++)
        EXPECT(s, .flags = ACK, .seq = 1, .ack = 1, .sack = {11, 21});
    EXPECT_NOTHING(s);
}

static void its_own_numbers_wrap_during_a_recovery(void **state)
{
    struct script *s = script_start_in(state, SYN_RECEIVED);
    SEND(s, .flags = RST, .seq = 1);
    // A first number grows by one in 4 microseconds.
    s->host.now_ns += (uint64_t)(UINT32_MAX - 1500 - s->first_seq) * 4 * NS_PER_US;
    script_reach(s, ESTABLISHED);
    assert_int_equal(s->first_seq, UINT32_MAX - 1500);
    script_write(s, 5000);
    script_wait(s, 1);
    host_discard_sent(&s->host);
    SEND(s, .flags = ACK, .seq = 1, .ack = 1001, .sack = {2001, 5001});
    EXPECT(s, .flags = ACK, .seq = 1001, .ack = 1, .length = 1000);
    SEND(s, .flags = ACK, .seq = 1, .ack = 5001);
    assert_int_equal(s->stream->out.length, 0);
}

static void local_ports_run_out_and_come_back(void **state)
{
    static struct net_steering steering;
    net_steering_init(&steering, 8, 128);
    struct net_config config = host_config(2);
    config.steering = &steering;
    config.max_connections = 10000;
    struct script *s = script_start(state, config);
    union endpoint peer = {.v4 = {AF_INET, htons(PEER_PORT), {ADDRESS(1)}, {0}}};
    struct stream *last = NULL;
    for (struct stream *next; (next = net_connect(s->host.net, &peer, s)) != NULL;)
        last = next;
    assert_int_equal(errno, EADDRNOTAVAIL);
    assert_in_range(host_counter(&s->host, "tcp_connections"), 8000, 8128);
    net_abort(s->host.net, last);
    assert_non_null(net_connect(s->host.net, &peer, s));
    peer.v4.sin_port++;
    assert_non_null(net_connect(s->host.net, &peer, s));
}

static void lent_pages_make_room_up_to_the_limit(void **state)
{
    struct net_config config = host_config(2);
    config.max_connections = 200;
    config.lent_connections = 199;
    struct script *s = script_start(state, config);
    char *pages = aligned_alloc(CHUNK_PAGE_SIZE, net_lent_size(&config));
    size_t used = 0;
    for (unsigned i = 0; i < config.max_connections; i++, s->peer_port++) {
        for (; net_wants_page(s->host.net, 1); used += CHUNK_PAGE_SIZE)
            net_add_page(s->host.net, pages + used);
        script_reach(s, ESTABLISHED);
    }
    assert_int_equal(used, net_lent_size(&config));
    SEND(s, .flags = SYN);
    EXPECT_COUNT(s, "drop_tcp_table_full", 1);
    net_destroy(s->host.net);
    s->host.net = NULL;
    free(pages);
}

static void a_heavy_stream_goes_last_but_is_not_starved(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    struct stream *heavy = s->stream;
    uint32_t heavy_first_seq = s->first_seq;
    heavy->is_heavy = true;
    s->peer_port++;
    script_reach(s, ESTABLISHED);
    net_set_stride(s->host.net, 1);
    assert_true(byte_queue_append(&heavy->out, BYTES("heavy")));
    net_send(s->host.net, heavy);
    script_write(s, 5);
    EXPECT(s, .flags = ACK, .seq = 1, .ack = 1, .length = 5);
    assert_int_equal(s->host.sent_count, 1);
    host_discard_sent(&s->host);

    script_write(s, 100000); // fills its turn at each flush
    assert_true(byte_queue_append(&heavy->out, BYTES("again")));
    net_send(s->host.net, heavy);
    host_step(&s->host, NULL, 0);
    host_step(&s->host, NULL, 0);
    s->peer_port--;
    s->first_seq = heavy_first_seq;
    for (unsigned left = s->host.sent_count; left > 1; left--)
        script_take(s);
    EXPECT(s, .flags = ACK, .seq = 6, .ack = 1, .length = 5);
}

static void ignored_input_is_acknowledged_late_only_under_a_stride(void **state)
{
    struct script *s = script_start_in(state, ESTABLISHED);
    s->stream->is_ignored = true;
    uint32_t seq = 1;
    for (unsigned stride = 0; stride <= 1; stride++) {
        net_set_stride(s->host.net, stride);
        for (uint32_t end = seq + 3000; seq < end; seq += 1000)
            SEND(s, .flags = ACK, .seq = seq, .ack = 1, .length = 1000);
        assert_int_equal(s->host.sent_count > 0, stride == 0);
        script_wait(s, 1);
        while (s->host.sent_count > 1)
            script_take(s);
        EXPECT(s, .flags = ACK, .seq = 1, .ack = seq);
    }
}

static unsigned take_window(struct script *s)
{
    struct frame frame = script_take(s);
    return rte_be_to_cpu_16(((struct rte_tcp_hdr *)(frame_ip(&frame) + 1))->rx_win);
}

static void a_silent_peer_gets_room_past_a_gap_only_once(void **state)
{
    struct net_config config = host_config(2);
    config.receive_window = 16384;
    struct script *s = script_start(state, config);
    script_reach(s, ESTABLISHED);
    SEND(s, .flags = ACK, .seq = 101, .ack = 1, .length = 100);
    unsigned usual = take_window(s);
    script_wait(s, 2);
    unsigned wider = take_window(s);
    assert_true(wider > usual);
    SEND(s, .flags = ACK, .seq = 201, .ack = 1, .length = 100);
    assert_int_equal(take_window(s), wider);
    script_wait(s, 2);
    assert_int_equal(take_window(s), wider);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED(a_reply_is_sent_though_its_ack_found_room_first),
        SCRIPTED(a_heavy_stream_goes_last_but_is_not_starved),
        SCRIPTED(ignored_input_is_acknowledged_late_only_under_a_stride),
        SCRIPTED(a_silent_peer_gets_room_past_a_gap_only_once),
        SCRIPTED(churn_with_one_free_mbuf_never_hangs),
        SCRIPTED(peers_that_never_close_give_way),
        SCRIPTED(a_slow_reader_gets_all_of_a_closed_stream),
        SCRIPTED(a_trickle_does_not_keep_a_closed_stream),
        SCRIPTED(a_repeat_from_another_station_prompts_arp),
        SCRIPTED(a_timeout_prompts_arp_though_the_peer_is_heard),
        SCRIPTED(more_hosts_than_entries_cause_no_arp),
        SCRIPTED(while_cookies_are_out_only_strangers_are_reset),
        SCRIPTED(the_ack_for_a_gap_is_repeated_once),
        SCRIPTED(its_own_numbers_wrap_during_a_recovery),
        SCRIPTED(local_ports_run_out_and_come_back),
        SCRIPTED(lent_pages_make_room_up_to_the_limit),
    };
    return cmocka_run_group_tests(tests, host_start_eal, NULL);
}
