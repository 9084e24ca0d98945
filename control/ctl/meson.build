ctl_sources = files(
  'capture.c', 'capture_file.c', 'cluster.c', 'cluster_text.c', 'config.c', 'ctl.c', 'doctor.c',
  'insight.c', 'log.c', 'main.c', 'nodes.c', 'password.c', 'setup.c', 'status.c', 'tenant.c',
  'tenant_change.c', 'top.c', 'top_screen.c',
)
programs += {'shrikectl': {
  'sources': ctl_sources,
  'dependencies': [api, common, config, host, pcap, dependency('ncursesw')],
}}
