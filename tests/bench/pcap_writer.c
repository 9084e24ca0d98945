#include "tests/bench/pcap_writer.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_udp.h>
#include <sys/param.h>

#include "tests/bench/allocate.h"

#define FIRST_SOURCE_PORT 10000
#define SOURCE_PORTS 50000
#define TIME_TO_LIVE 64
#define DEFAULT_RATE 1e6
#define HEADERS_SIZE (sizeof(struct rte_ipv4_hdr) + sizeof(struct rte_udp_hdr))

// Returns the header's size.
static size_t write_ethernet(const struct pcap_plan *plan, char *frame)
{
    struct rte_ether_hdr *ethernet = (struct rte_ether_hdr *)frame;
    memcpy(&ethernet->dst_addr, &plan->server_mac, ETHER_ADDR_LEN);
    memcpy(&ethernet->src_addr, &plan->source_mac, ETHER_ADDR_LEN);
    ethernet->ether_type = htons(plan->vlan ? RTE_ETHER_TYPE_VLAN : RTE_ETHER_TYPE_IPV4);
    if (plan->vlan == 0)
        return sizeof(*ethernet);
    struct rte_vlan_hdr *tag = (struct rte_vlan_hdr *)(ethernet + 1);
    *tag = (struct rte_vlan_hdr){htons(plan->vlan), htons(RTE_ETHER_TYPE_IPV4)};
    return sizeof(*ethernet) + sizeof(*tag);
}

// Returns the packet's size.
static size_t write_packet(const struct pcap_plan *plan, const struct load_plan *load,
                           struct workload *workload, uint64_t number, char *packet)
{
    struct request request = workload_next(workload);
    size_t size = HEADERS_SIZE + DATAGRAM_ID_SIZE + request.pattern->length;
    store_u64(packet + HEADERS_SIZE, htobe64(number));
    workload_write(workload, &request, packet + HEADERS_SIZE + DATAGRAM_ID_SIZE);

    struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)packet;
    *ip = (struct rte_ipv4_hdr){
        .version_ihl = RTE_IPV4_VHL_DEF,
        .total_length = htons(size),
        .fragment_offset = htons(RTE_IPV4_HDR_DF_FLAG),
        .time_to_live = TIME_TO_LIVE,
        .next_proto_id = IPPROTO_UDP,
        .src_addr = plan->source.s_addr,
        .dst_addr = load->server.v4.sin_addr.s_addr,
    };
    struct rte_udp_hdr *udp = (struct rte_udp_hdr *)(ip + 1);
    *udp = (struct rte_udp_hdr){
        .src_port = htons(FIRST_SOURCE_PORT + number % MIN(load->connections, SOURCE_PORTS)),
        .dst_port = load->server.v4.sin_port,
        .dgram_len = htons(size - sizeof(*ip)),
    };
    udp->dgram_cksum = rte_ipv4_udptcp_cksum(ip, udp);
    ip->hdr_checksum = rte_ipv4_cksum(ip);
    return size;
}

static void dump_frames(const struct pcap_plan *plan, const struct load_plan *load,
                        struct workload *workload, pcap_dumper_t *dumper)
{
    char *frame = ALLOCATE(char, ETHER_HDR_LEN + sizeof(struct rte_vlan_hdr) + plan->mtu);
    size_t ethernet_size = write_ethernet(plan, frame);
    double rate = load->rate > 0 ? load->rate : DEFAULT_RATE;
    for (uint64_t number = 0; number < load->requests; number++) {
        if (ferror(pcap_dump_file(dumper)) || atomic_load(load->interrupted))
            break;
        size_t size =
            ethernet_size + write_packet(plan, load, workload, number, frame + ethernet_size);
        uint64_t us = (uint64_t)((double)number * 1e6 / rate);
        struct pcap_pkthdr header = {
            .ts = {.tv_sec = (time_t)(us / 1000000), .tv_usec = (suseconds_t)(us % 1000000)},
            .caplen = size,
            .len = size,
        };
        pcap_dump((u_char *)dumper, &header, (const u_char *)frame);
    }
    free(frame);
}

bool pcap_write_workload(const struct pcap_plan *plan, const struct load_plan *load,
                         struct workload *workload, struct failure *failure)
{
    size_t longest = HEADERS_SIZE + DATAGRAM_ID_SIZE + workload_longest_request(workload);
    if (longest > plan->mtu)
        return fail_with(failure, "a request needs a packet of %zu bytes, and --mtu is %u", longest,
                         plan->mtu);
    pcap_t *pcap = allocated(pcap_open_dead(DLT_EN10MB, UINT16_MAX));
    pcap_dumper_t *dumper = pcap_dump_open(pcap, plan->path);
    bool ok = dumper != NULL || fail_with(failure, "cannot write %s", pcap_geterr(pcap));
    if (ok) {
        dump_frames(plan, load, workload, dumper);
        if (pcap_dump_flush(dumper) != 0 || ferror(pcap_dump_file(dumper)))
            ok = fail_with(failure, "cannot write %s: %s", plan->path, strerror(errno));
        else if (atomic_load(load->interrupted))
            ok = fail_with(failure, "interrupted, so %s has fewer frames than asked for",
                           plan->path);
        pcap_dump_close(dumper);
    }
    pcap_close(pcap);
    return ok;
}
