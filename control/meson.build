libevent = dependency('libevent')

subdir('cluster')
subdir('insight')
subdir('web')

config_sources = files('config/change.c', 'config/edit.c', 'config/rewrite.c')
config = declare_dependency(
  dependencies: api, link_with: static_library('config', config_sources, dependencies: api))
subdir('host')

daemon_sources = files(
  'insight/service.c',
  'daemon/command_line.c', 'daemon/config.c', 'daemon/config_report.c', 'daemon/options.c',
  'daemon/tenants.c',
  'daemon/dataplane.c', 'daemon/exchange.c', 'daemon/main.c', 'daemon/modules.c',
  'daemon/peers.c', 'daemon/status.c', 'daemon/timer.c', 'daemon/wire.c',
)
daemon_layers = [ledger, systemd, api, web, config, libevent, sodium]

daemon_sources += cluster_sources
daemon_layers += cluster_layers

ctl_sources = files(
  'ctl/insight.c', 'ctl/log.c',
  'ctl/cluster.c', 'ctl/cluster_text.c',
  'ctl/doctor.c', 'ctl/setup.c',
  'ctl/config.c', 'ctl/nodes.c', 'ctl/password.c', 'ctl/tenant.c', 'ctl/tenant_change.c',
  'ctl/capture.c', 'ctl/capture_file.c', 'ctl/figure.c', 'ctl/top.c', 'ctl/top_screen.c',
  'ctl/ctl.c', 'ctl/main.c', 'ctl/status.c',
)
ctl_layers = [host, api, config, dependency('ncursesw'), pcap, sodium]

programs += {
  'shrike-control': {'sources': daemon_sources, 'dependencies': daemon_layers},
  'shrikectl': {'sources': ctl_sources, 'dependencies': ctl_layers},
}
