// The transport's contract on loopback sockets. One thread turns every core in order.
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "drivers/socket_driver.h"
#include "tests/unit/unit.h"

#define CORES 3
#define POOL_SIZE ((size_t)32 << 20)
#define MAX_PEERS 16
#define PAYLOAD_SIZE ((size_t)12 << 20)

// One end of a connection, as its handler has seen it.
struct end {
    struct stream *stream;
    struct transport *transport;
    size_t received;
    unsigned drains;
    bool is_open;
    bool has_ended;
    int error;
};

struct side {
    struct stream_handler handler;
    struct transport *transport;
    struct bench *bench;
    unsigned accepted;
};

struct bench {
    struct driver *server;
    struct driver *client;
    struct side sides[CORES + 1]; // the client is last
    struct chunk_pool pool;
    void *pool_memory;
    char *payload; // what every stream carries
    struct end accepted[MAX_PEERS];
    unsigned accepted_count;
    uint64_t now_ns;
};

static void on_opened(struct stream_handler *handler, struct stream *stream)
{
    struct side *side = CONTAINER_OF(handler, struct side, handler);
    if (stream->owner == NULL) {
        stream->owner = &side->bench->accepted[side->bench->accepted_count++];
        side->accepted++;
    }
    stream->out.pool = &side->bench->pool;
    *(struct end *)stream->owner = (struct end){stream, side->transport, .is_open = true};
}

static void on_received(struct stream_handler *handler, struct stream *stream, struct bytes bytes)
{
    const char *payload = CONTAINER_OF(handler, struct side, handler)->bench->payload;
    struct end *end = stream->owner;
    assert_true(bytes_equal(bytes, (struct bytes){payload + end->received, bytes.length}));
    end->received += bytes.length;
}

static void on_drained(struct stream_handler *handler, struct stream *stream)
{
    (void)handler;
    ((struct end *)stream->owner)->drains++;
}

static void on_ended(struct stream_handler *handler, struct stream *stream)
{
    (void)handler;
    ((struct end *)stream->owner)->has_ended = true;
}

static void on_failed(struct stream_handler *handler, struct stream *stream, int error)
{
    (void)handler;
    ((struct end *)stream->owner)->error = error;
}

static void turn(struct bench *bench)
{
    for (unsigned i = 0; i <= CORES; i++) {
        struct transport *transport = bench->sides[i].transport;
        transport->ops->poll(transport, bench->now_ns);
        transport->ops->flush(transport, bench->now_ns);
    }
}

#define TURN_UNTIL(bench, condition)                                                            \
    for (uint64_t limit = clock_monotonic_ns() + 20 * NS_PER_SECOND; !(condition); turn(bench)) \
    assert_true(clock_monotonic_ns() < limit)

static int bench_set_up(void **state)
{
    struct bench *bench = *state = calloc(1, sizeof(*bench));
    struct settings settings;
    struct failure failure;
    assert_int_equal(settings_load(&settings, 3,
                                   (char **)(const char *[]){"", "--listen", "127.0.0.1:0"}, stdout,
                                   &failure),
                     SETTINGS_READY);
    unsigned cpu = settings.cores.cpus[0];
    struct socket_options server = {{CORES, {cpu, cpu, cpu}}, &settings.listen_endpoint, 6};
    bench->server = socket_driver_create(&server, &failure);
    bench->client =
        socket_driver_create(&(struct socket_options){settings.cores, NULL, MAX_PEERS}, &failure);
    for (unsigned i = 0; i <= CORES; i++) {
        bench->sides[i] = (struct side){
            .handler = {on_opened, on_received, on_drained, on_ended, on_failed, NULL},
            .transport = i < CORES ? bench->server->transports[i] : bench->client->transports[0],
            .bench = bench,
        };
        bench->sides[i].transport->handler = &bench->sides[i].handler;
    }
    bench->pool_memory = aligned_alloc(CHUNK_PAGE_SIZE, POOL_SIZE);
    chunk_pool_add_pages(&bench->pool, bench->pool_memory, POOL_SIZE);
    bench->payload = malloc(PAYLOAD_SIZE);
    uint64_t seed = 1;
    for (size_t at = 0; at < PAYLOAD_SIZE; at += sizeof(uint64_t))
        store_u64(bench->payload + at, random_next(&seed));
    return 0;
}

static int bench_tear_down(void **state)
{
    struct bench *bench = *state;
    driver_destroy(bench->server);
    driver_destroy(bench->client);
    assert_int_equal(bench->pool.used_page_count, 0);
    free(bench->pool_memory);
    free(bench->payload);
    free(bench);
    return 0;
}

static void dial(struct bench *bench, struct end *client, const union endpoint *endpoint)
{
    struct transport *transport = bench->client->transports[0];
    *client = (struct end){0};
    assert_non_null(transport->ops->connect(transport, endpoint, client));
}

// Returns the server's end.
static struct end *pair_up(struct bench *bench, struct end *client)
{
    struct end *server = &bench->accepted[bench->accepted_count];
    dial(bench, client, &bench->server->endpoint);
    TURN_UNTIL(bench, client->is_open && server->is_open);
    return server;
}

static void end_send(struct bench *bench, struct end *end, size_t length)
{
    assert_true(byte_queue_append(&end->stream->out, (struct bytes){bench->payload, length}));
    end->transport->ops->send(end->transport, end->stream);
}

static void cores_share_connections_until_full(void **state)
{
    struct bench *bench = *state;
    struct end clients[7];
    for (unsigned i = 0; i < 6; i++)
        pair_up(bench, &clients[i]);
    for (unsigned core = 0; core < CORES; core++)
        assert_int_equal(bench->sides[core].accepted, 2);
    dial(bench, &clients[6], &bench->server->endpoint);
    TURN_UNTIL(bench, clients[6].has_ended);
    assert_int_equal(bench->accepted_count, 6);
}

static void a_paused_reader_holds_the_writer_back(void **state)
{
    struct bench *bench = *state;
    struct end client;
    struct end *server = pair_up(bench, &client);
    client.transport->ops->pause(client.transport, client.stream, true);
    server->stream->wants_drained = true;
    end_send(bench, server, PAYLOAD_SIZE);
    for (unsigned i = 0; i < 100; i++)
        turn(bench);
    assert_int_equal(client.received, 0);
    assert_true(server->stream->out.length > 0);

    unsigned drains = server->drains;
    client.transport->ops->pause(client.transport, client.stream, false);
    TURN_UNTIL(bench, client.received == PAYLOAD_SIZE);
    assert_true(server->drains > drains);
}

static void close_delivers_everything_despite_unread_input(void **state)
{
    struct bench *bench = *state;
    struct end client;
    struct end *server = pair_up(bench, &client);
    end_send(bench, &client, PAYLOAD_SIZE);
    end_send(bench, server, PAYLOAD_SIZE);
    server->transport->ops->close(server->transport, server->stream);
    TURN_UNTIL(bench, client.has_ended);
    assert_int_equal(client.received, PAYLOAD_SIZE);
    assert_int_equal(server->received, 0);
}

static void close_gives_up_on_a_peer_that_never_reads(void **state)
{
    struct bench *bench = *state;
    struct end client;
    struct end *server = pair_up(bench, &client);
    client.transport->ops->pause(client.transport, client.stream, true);
    end_send(bench, server, PAYLOAD_SIZE);
    server->transport->ops->close(server->transport, server->stream);
    TURN_UNTIL(bench, (bench->now_ns += NS_PER_SECOND, client.error != 0));
    assert_int_equal(bench->pool.used_page_count, 0);
    assert_int_equal(server->error, 0);
}

static void abort_resets_the_peer(void **state)
{
    struct bench *bench = *state;
    struct end client;
    struct end *server = pair_up(bench, &client);
    end_send(bench, server, 100);
    server->transport->ops->abort(server->transport, server->stream);
    assert_int_equal(bench->pool.used_page_count, 0);
    TURN_UNTIL(bench, client.error != 0);
    assert_int_equal(client.error, ECONNRESET);
}

static void a_refused_connection_fails(void **state)
{
    struct bench *bench = *state;
    union endpoint nobody = bench->server->endpoint;
    nobody.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    struct end client;
    dial(bench, &client, &nobody);
    TURN_UNTIL(bench, client.error != 0);
    assert_int_equal(client.error, ECONNREFUSED);
}

static void a_wake_ends_the_next_wait(void **state)
{
    struct transport *transport = ((struct bench *)*state)->server->transports[1];
    uint64_t start_ns = clock_monotonic_ns();
    transport->ops->wake(transport);
    transport->ops->wait(transport, 0, 60 * NS_PER_SECOND);
    assert_true(clock_monotonic_ns() - start_ns < 60 * NS_PER_SECOND);
}

#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, bench_set_up, bench_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(cores_share_connections_until_full),
        BENCH_TEST(a_paused_reader_holds_the_writer_back),
        BENCH_TEST(close_delivers_everything_despite_unread_input),
        BENCH_TEST(close_gives_up_on_a_peer_that_never_reads),
        BENCH_TEST(abort_resets_the_peer),
        BENCH_TEST(a_refused_connection_fails),
        BENCH_TEST(a_wake_ends_the_next_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
