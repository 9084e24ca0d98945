#include "net/icmp.h"

#include <errno.h>
#include <netinet/ip_icmp.h>

#include "net/tcp_recovery.h"

// An error quotes at least this much of a segment: the ports and the sequence number.
#define QUOTED_SIZE 8

static bool answer_echo(struct iface *iface, const struct packet *packet)
{
    uint32_t length = packet->body.length;
    struct rte_mbuf *frame =
        IP_HEADER_SIZE + length <= iface->config.mtu ? iface_new_frame(iface) : NULL;
    if (frame == NULL)
        return DROP(iface, icmp_unanswered);
    char *reply = iface_ip_payload(iface, frame);
    frame_range_copy(packet->body, reply);
    store_u32(reply, ICMP_ECHOREPLY);
    store_u32(reply, ~(uint32_t)checksum_fold(checksum_sum(reply, length)) << 16);
    iface_send_ip(iface, frame, frame_sender(packet->body.frame), packet->source, IPPROTO_ICMP,
                  length, 0);
    COUNT(iface, icmp_echoes);
    return true;
}

static bool take_unreachable(struct tcp *tcp, struct bytes message)
{
    struct iface *iface = tcp->iface;
    struct bytes quote = bytes_after(message, ICMP_MINLEN);
    const struct rte_ipv4_hdr *ip = (const void *)quote.data;
    if (quote.length < IP_HEADER_SIZE || rte_ipv4_hdr_len(ip) < IP_HEADER_SIZE ||
        quote.length < (size_t)rte_ipv4_hdr_len(ip) + QUOTED_SIZE)
        return DROP(iface, icmp_malformed);
    if (ip->next_proto_id != IPPROTO_TCP || ip->src_addr != iface->address)
        return DROP(iface, icmp_no_flow);

    const struct rte_tcp_hdr *sent = (const void *)(quote.data + rte_ipv4_hdr_len(ip));
    union flow flow = {.peer = ip->dst_addr, .peer_port = sent->dst_port, .port = sent->src_port};
    struct connection *connection = connection_find(tcp, flow);
    // RFC 5927, 4.1: believe only an error about bytes that are in flight.
    if (connection == NULL ||
        rte_be_to_cpu_32(sent->sent_seq) - connection->snd_una >= connection_in_flight(connection))
        return DROP(iface, icmp_no_flow);

    uint8_t code = message.data[1];
    if (code == ICMP_FRAG_NEEDED) {
        tcp_lower_path_mtu(tcp, connection, rte_be_to_cpu_32(load_u32(message.data + 4)) & 0xffff);
    } else if (connection->state == TCP_STATE_SYN_SENT) {
        // RFC 5461, 4: such errors end an attempt to connect, but never an open connection.
        connection_fail(tcp, connection, code == ICMP_PORT_UNREACH ? ECONNREFUSED : EHOSTUNREACH);
    }
    return true;
}

bool icmp_input(struct tcp *tcp, const struct packet *packet)
{
    struct iface *iface = tcp->iface;
    if (packet->head.length < ICMP_MINLEN)
        return DROP(iface, truncated);
    if (!checksum_is_good(frame_range_sum(packet->body)))
        return DROP(iface, icmp_checksum);
    switch (packet->head.data[0]) {
    case ICMP_ECHO:
        return answer_echo(iface, packet);
    case ICMP_DEST_UNREACH:
        return take_unreachable(tcp, packet->head);
    default:
        // RFC 1122, 3.2.2; RFC 6633 for source quench. Redirects are not followed.
        return DROP(iface, icmp_type);
    }
}
