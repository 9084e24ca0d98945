net_sources = files(
  'checksum.c', 'congestion.c', 'connection.c', 'flight.c', 'icmp.c', 'iface.c', 'neighbours.c',
  'net.c', 'packet.c', 'reassembly.c', 'segment.c', 'steering.c', 'table.c', 'tcp_input.c',
  'tcp_open.c', 'tcp_output.c', 'tcp_recovery.c', 'tcp_secrets.c', 'tcp_timers.c', 'timer_wheel.c',
  'udp.c',
)
net_layers = [base, dpdk, sodium]
net = declare_dependency(
  dependencies: net_layers,
  link_with: static_library('net', net_sources, dependencies: net_layers))
