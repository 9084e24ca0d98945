#include "net/steering.h"

#include <netinet/ip_icmp.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_thash.h>

#include "base/bytes.h"
#include "base/random.h"

#define DEFAULT_TABLE_SIZE 512
#define PORTS_SIZE 4

void net_steering_init(struct net_steering *steering, unsigned core_count, unsigned table_size)
{
    steering->core_count = core_count;
    steering->table_size = table_size > 0 ? table_size : DEFAULT_TABLE_SIZE;

    // The key only has to spread flows. A fixed one makes their placement repeatable.
    uint32_t key[NET_RSS_KEY_SIZE / sizeof(uint32_t)];
    uint64_t random = 1;
    for (size_t i = 0; i < RTE_DIM(key); i++)
        key[i] = (uint32_t)random_next(&random);
    memcpy(steering->key, key, sizeof(key));

    // The hash is linear, so that of a flow is the XOR of those of its bytes.
    for (unsigned at = 0; at < NET_FLOW_SIZE; at++) {
        for (uint32_t value = 0; value <= UINT8_MAX; value++) {
            uint32_t flow[NET_FLOW_SIZE / sizeof(uint32_t)] = {0};
            flow[at / 4] = value << (24 - 8 * (at % 4));
            steering->hash_of_byte[at][value] = rte_softrss(flow, RTE_DIM(flow), (uint8_t *)key);
        }
    }
}

unsigned net_steer_flow(const struct net_steering *steering, in_addr_t source,
                        in_addr_t destination, in_port_t source_port, in_port_t destination_port)
{
    const uint32_t words[] = {source, destination, source_port | (uint32_t)destination_port << 16};
    uint32_t hash = 0;
    for (unsigned at = 0; at < NET_FLOW_SIZE; at++)
        hash ^= steering->hash_of_byte[at][(uint8_t)(words[at / 4] >> (8 * (at % 4)))];
    return (hash & (steering->table_size - 1)) % steering->core_count;
}

// Steps over an IPv4 header that at least `wanted` bytes follow. NULL if there is none.
static const struct rte_ipv4_hdr *take_ip_header(struct bytes *rest, size_t wanted)
{
    const struct rte_ipv4_hdr *ip = (const void *)rest->data;
    if (rest->length < sizeof(*ip) || rest->length < rte_ipv4_hdr_len(ip) + wanted)
        return NULL;
    *rest = bytes_after(*rest, rte_ipv4_hdr_len(ip));
    return ip;
}

static unsigned steer_icmp(const struct net_steering *steering, struct bytes rest)
{
    if (rest.length < ICMP_MINLEN || rest.data[0] != ICMP_DEST_UNREACH)
        return NET_ANY_CORE;
    rest = bytes_after(rest, ICMP_MINLEN);
    const struct rte_ipv4_hdr *sent = take_ip_header(&rest, PORTS_SIZE);
    if (sent == NULL)
        return NET_ANY_CORE;
    uint32_t ports = load_u32(rest.data);
    return net_steer_flow(steering, sent->dst_addr, sent->src_addr, ports >> 16, ports);
}

unsigned net_steer(const struct net_steering *steering, const struct rte_mbuf *frame)
{
    struct bytes rest = {rte_pktmbuf_mtod(frame, const char *), frame->data_len};
    if (rest.length < RTE_ETHER_HDR_LEN + sizeof(struct rte_vlan_hdr))
        return NET_ANY_CORE;
    rte_be16_t type = ((const struct rte_ether_hdr *)rest.data)->ether_type;
    rest = bytes_after(rest, RTE_ETHER_HDR_LEN);
    if (type == RTE_BE16(RTE_ETHER_TYPE_VLAN)) {
        type = ((const struct rte_vlan_hdr *)rest.data)->eth_proto;
        rest = bytes_after(rest, sizeof(struct rte_vlan_hdr));
    }
    if (type == RTE_BE16(RTE_ETHER_TYPE_ARP))
        return NET_EVERY_CORE;
    if (type != RTE_BE16(RTE_ETHER_TYPE_IPV4))
        return NET_ANY_CORE;

    const struct rte_ipv4_hdr *ip = take_ip_header(&rest, PORTS_SIZE);
    if (ip == NULL)
        return NET_ANY_CORE;
    if (ip->next_proto_id == IPPROTO_ICMP)
        return steer_icmp(steering, rest);
    if (ip->next_proto_id != IPPROTO_TCP && ip->next_proto_id != IPPROTO_UDP)
        return NET_ANY_CORE;
    uint32_t ports = load_u32(rest.data);
    return net_steer_flow(steering, ip->src_addr, ip->dst_addr, ports, ports >> 16);
}
