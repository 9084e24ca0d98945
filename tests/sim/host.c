#include "tests/sim/host.h"

#include <rte_eal.h>
#include <stdlib.h>
#include <sys/param.h>

#define SMALL_CHUNK_MEMORY ((size_t)64 << 10)
#define PAGE_MEMORY ((size_t)16 << 20)

int host_start_eal(__rte_unused void **state)
{
    const char *arguments[] = {"sim", "--no-huge", "--no-pci",       "--no-shconf",
                               "-m",  "256",       "--no-telemetry", "--log-level=error"};
    return rte_eal_init(RTE_DIM(arguments), (char **)arguments) < 0;
}

struct net_config host_config(uint8_t number)
{
    return (struct net_config){
        .mac = {{2, 0, 0, 0, 0, number}},
        .mtu = 1500,
        .local = {{ADDRESS(number)}, 24},
        .tcp_port = HOST_PORT,
        .max_connections = 16,
        .reassembly_frames = 512,
        .socket = SOCKET_ID_ANY,
        .seed = number,
    };
}

static uint16_t transmit(void *context, struct rte_mbuf **frames, uint16_t count)
{
    struct host *host = context;
    if (host->refusals > 0) {
        host->refusals--;
        return 0;
    }
    count = MIN(count, host->port_room);
    for (unsigned i = 0; i < count; i++)
        host->sent[host->sent_count++] = frames[i];
    return count;
}

void host_start(struct host *host, struct net_config config, struct stream_handler *handler)
{
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof(name), "%p", (void *)host);
    uint16_t room = RTE_PKTMBUF_HEADROOM + NET_FRAME_OVERHEAD + config.mtu;
    config.pool = rte_pktmbuf_pool_create(name, HOST_FRAMES, 0, 0, room, SOCKET_ID_ANY);
    config.transmit = transmit;
    config.transmit_context = host;
    *host = (struct host){
        .config = config, .handler = handler, .now_ns = NS_PER_SECOND, .port_room = UINT16_MAX};
    host->chunk_memory = malloc(PAGE_MEMORY + SMALL_CHUNK_MEMORY);
    assert_true(config.pool != NULL && host->chunk_memory != NULL);
    chunk_pool_add_pages(&host->chunks, host->chunk_memory, PAGE_MEMORY);
    chunk_pool_add_small(&host->chunks, (char *)host->chunk_memory + PAGE_MEMORY,
                         SMALL_CHUNK_MEMORY);
    struct failure failure;
    host->net = net_create(&config, host->now_ns, &failure);
    if (host->net == NULL)
        fail_msg("%s", failure.text);
}

void host_stop(struct host *host)
{
    net_destroy(host->net);
    host_discard_sent(host);
    unsigned frames_in_use = rte_mempool_in_use_count(host->config.pool);
    rte_mempool_free(host->config.pool);
    free(host->chunk_memory);
    assert_int_equal(frames_in_use, 0);
    assert_int_equal(host->chunks.used_page_count + host->chunks.used_small_count, 0);
}

void host_step(struct host *host, struct rte_mbuf **frames, unsigned count)
{
    net_poll(host->net, host->handler, frames, count, host->now_ns);
    net_flush(host->net, host->now_ns);
}

void host_discard_sent(struct host *host)
{
    rte_pktmbuf_free_bulk(host->sent, host->sent_count);
    host->sent_count = 0;
}

struct rte_mbuf *host_frame(struct host *host, const void *data, size_t length, size_t piece)
{
    struct rte_mbuf *frame = NULL;
    for (size_t at = 0; at < length; at += piece) {
        struct rte_mbuf *part = rte_pktmbuf_alloc(host->config.pool);
        CHECK(part != NULL);
        size_t count = MIN(piece, length - at);
        char *room = rte_pktmbuf_append(part, count);
        CHECK(room != NULL);
        memcpy(room, (const char *)data + at, count);
        if (frame == NULL)
            frame = part;
        else
            CHECK(rte_pktmbuf_chain(frame, part) == 0);
    }
    return frame;
}

struct search {
    const char *name;
    uint64_t value;
    bool is_found;
};

static void match_counter(void *context, const char *name, uint64_t value)
{
    struct search *search = context;
    if (strcmp(name, search->name) == 0)
        *search = (struct search){name, value, true};
}

uint64_t host_counter(const struct host *host, const char *name)
{
    struct search search = {.name = name};
    net_counters(host->net, match_counter, &search);
    assert_true(search.is_found);
    return search.value;
}
