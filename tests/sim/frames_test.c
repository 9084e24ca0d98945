// What lies below TCP: bad frames, ARP, ICMP, UDP, VLANs, steering and the memory promise.
#include <errno.h>
#include <rte_arp.h>
#include <rte_malloc.h>
#include <rte_thash.h>

#include "base/random.h"
#include "net/checksum.h"
#include "tests/sim/script.h"

static void bad_frames_are_counted_by_reason(void **state)
{
    static const struct {
        const char *reason;
        uint8_t at;
        uint8_t value;
        bool is_sealed;
    } cases[] = {
        {"drop_other_mac", 5, 9, false},        {"drop_ether_type", 13, 0xdd, false},
        {"drop_other_vlan", 12, 0x81, false},   {"drop_ip_malformed", 14, 0x65, false},
        {"drop_truncated", 16, 1, false},       {"drop_ip_checksum", 22, 1, false},
        {"drop_ip_other_address", 33, 9, true}, {"drop_ip_martian", 26, 127, true},
        {"drop_ip_martian", 29, 255, true},     {"drop_ip_fragment", 20, 0x20, true},
        {"drop_ip_protocol", 23, 47, true},     {"drop_tcp_checksum", 38, 1, false},
        {"drop_tcp_malformed", 46, 0x40, true}, {"drop_tcp_malformed", 55, 0, true},
        {"drop_tcp_malformed", 55, 40, true},   {"drop_tcp_flags", 47, SYN | FIN, true},
        {"drop_udp_port", 23, 17, true},        {"drop_icmp_type", 23, 1, true},
    };
    struct script *s = script_start_in(state, LISTEN);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct frame frame = frame_of_step(s, (struct step){.flags = SYN});
        frame.data[cases[i].at] = cases[i].value;
        if (cases[i].is_sealed)
            frame_seal(&frame);
        uint64_t before = host_counter(&s->host, cases[i].reason);
        script_inject(s, frame);
        EXPECT_COUNT(s, cases[i].reason, before + 1);
        EXPECT_NOTHING(s);
    }
}

static void arp_is_answered_followed_and_aged(void **state)
{
    struct script *s = script_start_in(state, LISTEN);
    script_inject(s, frame_of_arp(RTE_ARP_OP_REQUEST, 1));
    assert_int_equal(script_take(s).data[21], RTE_ARP_OP_REPLY);
    script_reach(s, ESTABLISHED);
    script_inject(s, frame_of_arp(RTE_ARP_OP_REPLY, 77));
    script_write(s, 1);
    assert_int_equal(script_take(s).data[5], 77);
    net_abort(s->host.net, s->stream);
    script_wait(s, 130000);
    EXPECT_COUNT(s, "arp_neighbours", 0);
}

static void connect_says_why_it_cannot(void **state)
{
    struct script *s = script_start_in(state, LISTEN);
    union endpoint peer = {.v4 = {AF_INET, htons(1), {ADDRESS(0x101)}, {0}}};
    assert_null(net_connect(s->host.net, &peer, s));
    assert_int_equal(errno, ENETUNREACH);
    peer.v4.sin_addr.s_addr = ADDRESS(9);
    assert_non_null(net_connect(s->host.net, &peer, s));
    script_wait(s, 8000);
    assert_int_equal(s->error, EHOSTUNREACH);
}

static void a_ping_is_answered_on_its_vlan(void **state)
{
    struct net_config config = host_config(2);
    config.vlan = 7;
    struct script *s = script_start(state, config);
    host_discard_sent(&s->host);
    const uint8_t ping[701] = {8, 0, 0, 0, 1, 2, 3, 4, [700] = 5};
    struct frame frame = frame_of_ip(IPPROTO_ICMP, ping, sizeof(ping));
    const uint8_t tag[] = {0x81, 0, 0, 7};
    memmove(frame.data + 16, frame.data + 12, frame.length - 12);
    memcpy(frame.data + 12, tag, sizeof(tag));
    frame.length += sizeof(tag);
    script_inject(s, frame);
    struct frame reply = script_take(s);
    assert_memory_equal(reply.data + 12, tag, sizeof(tag));
    assert_int_equal(rte_raw_cksum(reply.data + 38, sizeof(ping)), UINT16_MAX);
    assert_int_equal(reply.data[38], 0);
    assert_memory_equal(reply.data + 42, ping + 4, sizeof(ping) - 4);
}

static void udp_serves_only_listed_sources(void **state)
{
    struct net_config config = host_config(2);
    config.udp_port = 7;
    config.udp_source_count = 1;
    config.udp_sources[0] = (struct net_subnet){{ADDRESS(0)}, 30};
    struct script *s = script_start(state, config);
    const uint8_t datagram[513] = {0, 9, 0, 7, 2, 1, 0, 0, 'a', [512] = 'z'};
    struct frame frame = frame_of_ip(IPPROTO_UDP, datagram, sizeof(datagram));
    script_inject(s, frame);
    struct frame reply = script_take(s);
    struct frame sealed = reply;
    frame_seal(&sealed);
    assert_memory_equal(reply.data, sealed.data, frame.length);
    assert_memory_equal(reply.data + 42, datagram + 8, sizeof(datagram) - 8);

    frame.data[100]++;
    script_inject(s, frame);
    EXPECT_COUNT(s, "drop_udp_checksum", 1);
    frame_ip(&frame)->src_addr = ADDRESS(4);
    frame_seal(&frame);
    script_inject(s, frame);
    EXPECT_COUNT(s, "drop_udp_source", 1);
    EXPECT_NOTHING(s);
}

static unsigned steer(struct script *s, struct frame frame)
{
    struct rte_mbuf *mbuf = host_frame(&s->host, frame.data, frame.length, FRAME_ROOM);
    unsigned core = net_steer(s->host.config.steering, mbuf);
    rte_pktmbuf_free(mbuf);
    return core;
}

static void replies_and_errors_reach_the_core_that_connected(void **state)
{
    static struct net_steering steering;
    net_steering_init(&steering, 3, 128);
    struct net_config config = host_config(2);
    config.steering = &steering;
    config.core = 2;
    struct script *s = script_start(state, config);
    assert_int_equal(steer(s, frame_of_arp(RTE_ARP_OP_REPLY, 1)), NET_EVERY_CORE);
    for (unsigned i = 0; i < config.max_connections; i++) {
        script_reach(s, SYN_SENT);
        assert_int_equal(steer(s, frame_of_step(s, (struct step){.flags = SYN | ACK})), 2);
        uint32_t flow[] = {ntohl(ADDRESS(1)), ntohl(ADDRESS(2)),
                           (uint32_t)PEER_PORT << 16 | s->port};
        assert_int_equal(rte_softrss(flow, 3, steering.key) % 128 % 3, 2);
        const uint32_t error[] = {3, 0, 0x45, [8] = 0};
        struct frame frame = frame_of_ip(IPPROTO_ICMP, error, sizeof(error));
        store_u32(frame.data + 54, ADDRESS(2));
        store_u32(frame.data + 58, ADDRESS(1));
        store_u32(frame.data + 62, htonl((uint32_t)s->port << 16 | PEER_PORT));
        assert_int_equal(steer(s, frame), 2);
    }
}

static void memory_stays_within_its_stated_size(void **state)
{
    struct net_config config = script_start_in(state, LISTEN)->host.config;
    const uint32_t sizes[] = {1, 64256, 100000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        config.max_connections = sizes[i];
        struct rte_malloc_socket_stats before, after;
        rte_malloc_get_socket_stats(0, &before);
        struct net *net = net_create(&config, 0, &(struct failure){0});
        rte_malloc_get_socket_stats(0, &after);
        assert_non_null(net);
        net_destroy(net);
        assert_in_range(after.heap_allocsz_bytes - before.heap_allocsz_bytes, 1,
                        net_memory_size(&config));
    }
    assert_in_range(net_memory_size(&config) / config.max_connections, 1, 500);
}

TEST(checksums_match_the_plain_sum)
{
    char from[700];
    char to[sizeof(from)];
    uint64_t random = 1;
    for (size_t length = 0; length < sizeof(from); length++) {
        from[length] = (char)random_next(&random);
        uint16_t sum = checksum_fold(checksum_copy(to, from + 1, length));
        assert_int_equal(sum, rte_raw_cksum(to, length));
        assert_memory_equal(to, from + 1, length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED(bad_frames_are_counted_by_reason),
        SCRIPTED(arp_is_answered_followed_and_aged),
        SCRIPTED(connect_says_why_it_cannot),
        SCRIPTED(a_ping_is_answered_on_its_vlan),
        SCRIPTED(udp_serves_only_listed_sources),
        SCRIPTED(replies_and_errors_reach_the_core_that_connected),
        SCRIPTED(memory_stays_within_its_stated_size),
        cmocka_unit_test(checksums_match_the_plain_sum),
    };
    return cmocka_run_group_tests(tests, host_start_eal, NULL);
}
