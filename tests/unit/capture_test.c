// Frames in the forms that only a physical NIC gives: in several pieces, and without their tag.
#include <rte_mbuf.h>

#include "drivers/capture.h"
#include "tests/unit/unit.h"

#define FRAME_SIZE 9000
#define ADDRESSES_SIZE 12
#define TAG_SIZE 4
#define VLAN 7

// Captures a UDP frame that the port has cut after `first` bytes, and compares it with the wire's.
static void check_frame(uint16_t first, bool is_stripped)
{
    u_char wire[FRAME_SIZE];
    for (size_t i = 0; i < sizeof(wire); i++)
        wire[i] = (u_char)(i % 251);
    memcpy(wire + ADDRESSES_SIZE, (u_char[]){0x81, 0, 0, VLAN, 0x08, 0, 0x45}, 7);
    wire[ADDRESSES_SIZE + TAG_SIZE + 2 + 9] = IPPROTO_UDP;

    u_char given[FRAME_SIZE];
    size_t cut = is_stripped ? TAG_SIZE : 0;
    uint16_t length = FRAME_SIZE - cut;
    memcpy(mempcpy(given, wire, ADDRESSES_SIZE), wire + ADDRESSES_SIZE + cut,
           length - ADDRESSES_SIZE);
    first = first < length ? first : length;
    u_char rest[FRAME_SIZE];
    memcpy(rest, given + first, length - first);
    memset(given + first, 0, length - first);
    struct rte_mbuf second = {.buf_addr = rest, .data_len = length - first};
    struct rte_mbuf frame = {.buf_addr = given,
                             .data_len = first,
                             .pkt_len = length,
                             .next = first < length ? &second : NULL,
                             .vlan_tci = VLAN,
                             .ol_flags = is_stripped ? RTE_MBUF_F_RX_VLAN_STRIPPED : 0};

    pcap_t *format = pcap_open_dead(DLT_EN10MB, CAPTURE_MAX_SNAP_LENGTH);
    struct bpf_program filter;
    assert_int_equal(pcap_compile(format, &filter, "vlan 7 and udp", 1, PCAP_NETMASK_UNKNOWN), 0);
    struct capture *capture = capture_create(1);
    struct bytes program = {(char *)filter.bf_insns, filter.bf_len * sizeof(*filter.bf_insns)};
    assert_true(capture_start(capture, program, CAPTURE_MAX_SNAP_LENGTH, UINT64_MAX,
                              &(struct failure){{0}}));
    capture_stage(capture, 0, &(struct rte_mbuf *){&frame}, 1);
    capture_commit(capture, 0, 1);

    struct capture_record record;
    char read[sizeof(record) + FRAME_SIZE];
    assert_int_equal(capture_read(capture, read, sizeof(read)), sizeof(read));
    memcpy(&record, read, sizeof(record));
    assert_int_equal(record.length, FRAME_SIZE);
    assert_memory_equal(read + sizeof(record), wire, FRAME_SIZE);
    capture_destroy(capture);
    pcap_freecode(&filter);
    pcap_close(format);
}

TEST(test_a_frame_is_captured_as_it_was_on_the_wire)
{
    static const uint16_t firsts[] = {FRAME_SIZE, 2048, 14, 5};
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        check_frame(firsts[i], false);
        check_frame(firsts[i], true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_frame_is_captured_as_it_was_on_the_wire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
