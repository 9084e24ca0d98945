// Everything that a stack counts. docs/network.md says what each name means.
#pragma once

#include "base/counter.h"

#define NET_COUNTERS(X)          \
    X(net_frames_received)       \
    X(net_frames_sent)           \
    X(net_frames_held)           \
    X(net_mbuf_shortages)        \
    X(net_transmit_stalls)       \
    X(net_offload_abandoned)     \
    X(arp_requests_sent)         \
    X(arp_neighbours)            \
    X(arp_unanswered)            \
    X(icmp_echoes)               \
    X(icmp_path_mtu_cuts)        \
    X(udp_received)              \
    X(udp_sent)                  \
    X(udp_unsent)                \
    X(tcp_connections)           \
    X(tcp_half_open)             \
    X(tcp_time_wait)             \
    X(tcp_accepted)              \
    X(tcp_connected)             \
    X(tcp_cookies_sent)          \
    X(tcp_cookies_accepted)      \
    X(tcp_time_wait_recycled)    \
    X(tcp_resets_sent)           \
    X(tcp_resets_received)       \
    X(tcp_timed_out)             \
    X(tcp_pure_acks)             \
    X(tcp_out_of_order)          \
    X(tcp_retransmits)           \
    X(tcp_recoveries)            \
    X(tcp_loss_probes)           \
    X(tcp_timeouts)              \
    X(tcp_spurious_timeouts)     \
    X(tcp_window_probes)         \
    X(tcp_keepalives)            \
    X(drop_truncated)            \
    X(drop_other_mac)            \
    X(drop_other_vlan)           \
    X(drop_ether_type)           \
    X(drop_arp_malformed)        \
    X(drop_arp_other_address)    \
    X(drop_arp_address_conflict) \
    X(drop_ip_malformed)         \
    X(drop_ip_checksum)          \
    X(drop_ip_other_address)     \
    X(drop_ip_martian)           \
    X(drop_ip_fragment)          \
    X(drop_ip_protocol)          \
    X(drop_icmp_malformed)       \
    X(drop_icmp_checksum)        \
    X(drop_icmp_type)            \
    X(drop_icmp_no_flow)         \
    X(drop_icmp_unanswered)      \
    X(drop_udp_malformed)        \
    X(drop_udp_checksum)         \
    X(drop_udp_port)             \
    X(drop_udp_source)           \
    X(drop_udp_no_room)          \
    X(drop_tcp_malformed)        \
    X(drop_tcp_checksum)         \
    X(drop_tcp_flags)            \
    X(drop_tcp_no_connection)    \
    X(drop_tcp_table_full)       \
    X(drop_tcp_bad_cookie)       \
    X(drop_tcp_old_timestamp)    \
    X(drop_tcp_duplicate)        \
    X(drop_tcp_out_of_window)    \
    X(drop_tcp_bad_reset)        \
    X(drop_tcp_bad_syn)          \
    X(drop_tcp_bad_ack)          \
    X(drop_tcp_after_fin)        \
    X(drop_tcp_reassembly_full)

#define NET_COUNTER_FIELD(name) struct counter name;

struct net_counters {
    NET_COUNTERS(NET_COUNTER_FIELD)
};
