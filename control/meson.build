libevent = dependency('libevent')

subdir('cluster')

daemon_sources = files(
  'daemon/dataplane.c', 'daemon/exchange.c', 'daemon/main.c', 'daemon/modules.c',
  'daemon/peers.c', 'daemon/status.c', 'daemon/timer.c', 'daemon/wire.c',
)
daemon_layers = [api, libevent, sodium]

ctl_sources = files(
  'ctl/capture.c', 'ctl/capture_file.c', 'ctl/figure.c', 'ctl/top.c', 'ctl/top_screen.c',
  'ctl/ctl.c', 'ctl/main.c', 'ctl/status.c',
)
ctl_layers = [api, dependency('ncursesw'), pcap, sodium]

programs += {
  'shrike-control': {'sources': daemon_sources, 'dependencies': daemon_layers},
  'shrikectl': {'sources': ctl_sources, 'dependencies': ctl_layers},
}
