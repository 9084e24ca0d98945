// Plays the peer 10.0.0.1 to a stack at 10.0.0.2, one frame at a time. It builds and checks frames
// with DPDK's code rather than the stack's. Sequence numbers count from each side's SYN.
#pragma once

#include <rte_ip.h>
#include <rte_tcp.h>

#include "tests/sim/host.h"

#define PEER_PORT 40000
#define PEER_MSS 1000
#define FRAME_ROOM 1514

enum {
    FIN = RTE_TCP_FIN_FLAG,
    SYN = RTE_TCP_SYN_FLAG,
    RST = RTE_TCP_RST_FLAG,
    ACK = RTE_TCP_ACK_FLAG,
};

enum state {
    LISTEN,
    SYN_SENT,
    SYN_RECEIVED,
    ESTABLISHED,
    CLOSE_WAIT,
    LAST_ACK,
    FIN_WAIT_1,
    FIN_WAIT_2,
    CLOSING,
    TIME_WAIT,
};

struct step {
    uint8_t flags;
    uint32_t seq;
    uint32_t ack;
    uint32_t length;
    uint32_t sack[2];
    uint32_t timestamp;
    bool is_shut; // the window is 0
};

struct frame {
    size_t length;
    uint8_t data[FRAME_ROOM];
};

struct script {
    struct stream_handler handler;
    struct host host;
    uint16_t port;
    uint16_t peer_port;
    uint32_t first_seq;
    uint32_t peer_first_seq;
    // What the handler has seen.
    struct stream *stream;
    size_t received;
    size_t reply_size; // to send for each `received`
    bool has_ended;
    int error;
};

#define SEND(script, ...) script_send(script, (struct step){__VA_ARGS__})
#define EXPECT(script, ...) script_expect(script, (struct step){__VA_ARGS__}, __FILE__, __LINE__)
#define EXPECT_NOTHING(script) assert_int_equal((script)->host.sent_count, 0)
#define EXPECT_COUNT(script, name, value) \
    assert_int_equal(host_counter(&(script)->host, name), value)

// cmocka fixtures. The state is a script, which the test starts.
int script_create(void **state);
int script_destroy(void **state);
#define SCRIPTED(test) cmocka_unit_test_setup_teardown(test, script_create, script_destroy)

struct script *script_start(void **state, struct net_config config);
void script_reach(struct script *script, enum state state);
struct script *script_start_in(void **state, enum state tcp_state);

struct frame frame_of_ip(uint8_t protocol, const void *body, size_t length);
struct frame frame_of_arp(uint16_t opcode, uint8_t mac_end);
struct frame frame_of_step(const struct script *script, struct step step);
struct rte_ipv4_hdr *frame_ip(struct frame *frame);
// Fills in the checksums again.
void frame_seal(struct frame *frame);

void script_inject(struct script *script, struct frame frame);
void script_send(struct script *script, struct step step);
// The oldest frame that the stack sent.
struct frame script_take(struct script *script);
void script_expect(struct script *script, struct step step, const char *file, int line);
void script_write(struct script *script, size_t length);
// Lets time pass, waking the stack only when it asks. ARP requests are answered.
void script_wait(struct script *script, uint64_t ms);
