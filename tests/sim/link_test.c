// Two stacks on a link that drops, delays, reorders, duplicates and corrupts. Both ends of every
// connection send and check a known stream. A seed decides everything; SHRIKE_SEED sets the first.
#include <stdlib.h>
#include <sys/param.h>

#include "base/random.h"
#include "net/checksum.h"
#include "tests/sim/host.h"

#define STREAMS 4
#define SEEDS 12
#define LINK_FRAMES 600
#define QUEUE_TARGET 200000
#define TIME_LIMIT_NS (3600 * NS_PER_SECOND)

struct conditions {
    unsigned loss_percent;
    unsigned duplicate_percent;
    uint64_t delay_us;
    uint64_t jitter_us;
    size_t bytes; // each way on each connection
    uint16_t mtu;
    bool hides_options; // so that both ends do without SACK, timestamps and scaling
    bool pauses;
};

struct end {
    struct stream *stream;
    size_t written;
    size_t read;
    uint64_t resume_ns; // 0 unless paused
};

struct side {
    struct stream_handler handler;
    struct host host;
    struct conditions conditions;
    uint64_t random;
    unsigned opened;
    unsigned finished;
    struct end ends[STREAMS];
    unsigned arriving_count;
    struct arrival {
        uint64_t at_ns;
        struct rte_mbuf *frame;
    } arriving[LINK_FRAMES]; // in order of time
};

static char byte_at(size_t offset)
{
    return (char)(offset * 0x9e3779b1U >> 24);
}

static void work(struct stream_handler *handler, struct stream *stream)
{
    struct side *side = CONTAINER_OF(handler, struct side, handler);
    struct end *end = stream->owner;
    size_t total = side->conditions.bytes;
    while (end->written < total && stream->out.length < QUEUE_TARGET) {
        char piece[3000];
        size_t length = 1 + random_below(&side->random, MIN(sizeof(piece), total - end->written));
        for (size_t i = 0; i < length; i++)
            piece[i] = byte_at(end->written++);
        assert_true(byte_queue_append(&stream->out, (struct bytes){piece, length}));
        net_send(side->host.net, stream);
        if (stream->out.length > length && random_below(&side->random, 64) == 0)
            break;
    }
    // Closing starts a time limit, which a very bad link could not meet with much still to send.
    if (end->written == total && end->read == total && stream->out.length < 3000) {
        net_close(side->host.net, stream);
        end->resume_ns = 0;
        side->finished++;
    }
}

static void opened(struct stream_handler *handler, struct stream *stream)
{
    struct side *side = CONTAINER_OF(handler, struct side, handler);
    assert_true(side->opened < STREAMS);
    side->ends[side->opened].stream = stream;
    stream->owner = &side->ends[side->opened++];
    stream->out.pool = &side->host.chunks;
    stream->wants_drained = true;
    work(handler, stream);
}

static void received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    struct side *side = CONTAINER_OF(handler, struct side, handler);
    struct end *end = stream->owner;
    for (size_t i = 0; i < bytes.length; i++) {
        if (bytes.data[i] != byte_at(end->read++))
            fail_msg("byte %zu is wrong", end->read - 1);
    }
    if (side->conditions.pauses && end->resume_ns == 0 && random_below(&side->random, 20) == 0) {
        net_pause(side->host.net, stream, true);
        end->resume_ns = side->host.now_ns + random_below(&side->random, NS_PER_SECOND);
    }
    work(handler, stream);
}

static void ended(struct stream_handler *handler, struct stream *stream)
{
    assert_int_equal(((struct end *)stream->owner)->read,
                     CONTAINER_OF(handler, struct side, handler)->conditions.bytes);
}

static void failed(__rte_unused struct stream_handler *handler, __rte_unused struct stream *stream,
                   int error)
{
    fail_msg("a stream failed: %s", strerror(error));
}

static bool chance(struct side *side, unsigned percent)
{
    return random_below(&side->random, 100) < percent;
}

// Overwrites a SYN's options with no-operations.
static void hide_options(struct rte_mbuf *frame)
{
    uint8_t *ip = rte_pktmbuf_mtod_offset(frame, uint8_t *, 14);
    uint8_t *tcp = ip + 20;
    if (ip[-1] != 0 || (tcp[13] & 2) == 0)
        return;
    size_t length = tcp[12] >> 2;
    memset(tcp + 16, 0, 4);
    memset(tcp + 20, 1, length - 20);
    uint64_t sum = checksum_pseudo_header(load_u32(ip + 12), load_u32(ip + 16), ip[9], length);
    store_u32(tcp + 16, (uint16_t)~checksum_fold(sum + checksum_sum((char *)tcp, length)));
}

static void carry(struct side *to, const struct rte_mbuf *frame, uint64_t now_ns)
{
    const struct conditions *conditions = &to->conditions;
    if (to->arriving_count == LINK_FRAMES || chance(to, conditions->loss_percent))
        return;
    struct rte_mbuf *copy =
        host_frame(&to->host, rte_pktmbuf_mtod(frame, char *), frame->data_len, 2047);
    if (conditions->hides_options)
        hide_options(copy);
    if (conditions->loss_percent > 0 && copy->data_len > 100 && chance(to, 1))
        rte_pktmbuf_mtod(copy, char *)[random_below(&to->random, copy->data_len)] ^= 0x10;
    uint64_t delay_us = conditions->delay_us + random_below(&to->random, conditions->jitter_us + 1);
    struct arrival arrival = {now_ns + delay_us * NS_PER_US, copy};
    unsigned at = to->arriving_count++;
    for (; at > 0 && to->arriving[at - 1].at_ns > arrival.at_ns; at--)
        to->arriving[at] = to->arriving[at - 1];
    to->arriving[at] = arrival;
}

// Returns when the side next has anything to do, apart from frames that are still to be sent to it.
static uint64_t next_event(const struct side *side)
{
    uint64_t at_ns = net_deadline(side->host.net);
    if (side->arriving_count > 0)
        at_ns = MIN(at_ns, side->arriving[0].at_ns);
    for (unsigned i = 0; i < STREAMS; i++) {
        if (side->ends[i].resume_ns != 0)
            at_ns = MIN(at_ns, side->ends[i].resume_ns);
    }
    return at_ns;
}

static void step(struct side *side, struct side *other, uint64_t now_ns)
{
    struct host *host = &side->host;
    host->now_ns = now_ns;
    for (struct end *end = side->ends; end < side->ends + STREAMS; end++) {
        if (end->resume_ns != 0 && end->resume_ns <= now_ns) {
            net_pause(host->net, end->stream, false);
            end->resume_ns = 0;
        }
    }
    struct rte_mbuf *burst[NET_MAX_BURST];
    unsigned count = 0;
    for (;
         count < MIN(side->arriving_count, NET_MAX_BURST) && side->arriving[count].at_ns <= now_ns;
         count++)
        burst[count] = side->arriving[count].frame;
    side->arriving_count -= count;
    memmove(side->arriving, side->arriving + count, side->arriving_count * sizeof(struct arrival));
    host->port_room = chance(side, 5) ? random_below(&side->random, 4) : UINT16_MAX;
    host_step(host, burst, count);
    for (unsigned i = 0; i < host->sent_count; i++) {
        do
            carry(other, host->sent[i], now_ns);
        while (chance(other, other->conditions.duplicate_percent));
    }
    host_discard_sent(host);
}

static void run_seed(struct side sides[2], struct conditions conditions, uint64_t seed)
{
    for (unsigned i = 0; i < 2; i++) {
        sides[i] = (struct side){
            .handler = {opened, received, work, ended, failed, NULL},
            .conditions = conditions,
            .random = seed * 2 + i,
        };
        struct net_config config = host_config(1 + i);
        config.seed = 1 + seed * 2 + i;
        config.mtu = conditions.mtu != 0 ? conditions.mtu : config.mtu;
        config.reassembly_frames = seed % 4 == 0 ? 16 : config.reassembly_frames;
        config.receive_window = conditions.pauses ? 20000 : 0;
        host_start(&sides[i].host, config, &sides[i].handler);
    }
    union endpoint server = {.v4 = {AF_INET, htons(HOST_PORT), {ADDRESS(2)}, {0}}};
    for (unsigned i = 0; i < STREAMS; i++)
        assert_non_null(net_connect(sides[0].host.net, &server, NULL));

    // Until neither side has a timer left, so that TIME-WAIT and ARP entries have run out too.
    for (uint64_t now_ns = sides[0].host.now_ns;;) {
        uint64_t at_ns[] = {next_event(&sides[0]), next_event(&sides[1])};
        unsigned first = at_ns[1] < at_ns[0];
        if (at_ns[first] == UINT64_MAX)
            break;
        now_ns = MAX(now_ns + NS_PER_US, at_ns[first]);
        assert_true(now_ns < TIME_LIMIT_NS);
        step(&sides[first], &sides[!first], now_ns);
    }
    for (unsigned i = 0; i < 2; i++) {
        struct host *host = &sides[i].host;
        assert_int_equal(sides[i].finished, STREAMS);
        assert_int_equal(host_counter(host, "tcp_connections") +
                             host_counter(host, "tcp_half_open") +
                             host_counter(host, "tcp_time_wait"),
                         0);
        assert_int_equal(rte_mempool_in_use_count(host->config.pool), 0);
        assert_int_equal(host->chunks.used_page_count + host->chunks.used_small_count, 0);
        host_stop(host);
    }
}

static void run(void **state)
{
    const char *text = getenv("SHRIKE_SEED");
    uint64_t first = text != NULL ? strtoull(text, NULL, 10) : 1;
    struct side *sides = calloc(2, sizeof(*sides));
    CHECK(sides != NULL);
    for (uint64_t seed = first; seed < first + SEEDS; seed++) {
        print_message("seed %" PRIu64 "\n", seed);
        run_seed(sides, *(const struct conditions *)*state, seed);
    }
    free(sides);
}

#define LINK(title, ...)                                                         \
    {                                                                            \
        .name = (title), .test_func = run, .initial_state = &(struct conditions) \
        {                                                                        \
            __VA_ARGS__                                                          \
        }                                                                        \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINK("clean", .delay_us = 20, .bytes = 1000000),
        LINK("short", .loss_percent = 10, .delay_us = 20, .bytes = 10),
        LINK("lossy", .loss_percent = 1, .delay_us = 50, .bytes = 1000000),
        LINK("reordering", .delay_us = 100, .jitter_us = 300, .bytes = 500000),
        LINK("distant", .loss_percent = 2, .delay_us = 80000, .jitter_us = 999, .bytes = 300000),
        LINK("terrible", .loss_percent = 20, .duplicate_percent = 10, .delay_us = 100,
             .jitter_us = 3000, .bytes = 100000),
        LINK("jumbo", .loss_percent = 3, .delay_us = 50, .bytes = 500000, .mtu = 9000),
        LINK("slow readers", .loss_percent = 5, .duplicate_percent = 5, .delay_us = 50,
             .jitter_us = 100, .bytes = 200000, .pauses = true),
        LINK("no options", .loss_percent = 3, .duplicate_percent = 2, .delay_us = 50,
             .jitter_us = 10, .bytes = 200000, .hides_options = true),
    };
    return cmocka_run_group_tests(tests, host_start_eal, NULL);
}
