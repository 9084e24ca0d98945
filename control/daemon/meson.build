daemon_sources = files(
  'command_line.c', 'config.c', 'config_report.c', 'dataplane.c', 'exchange.c', 'main.c',
  'modules.c', 'options.c', 'peers.c', 'status.c', 'tenants.c', 'timer.c', 'wire.c',
)
programs += {'shrike-control': {
  'sources': daemon_sources,
  'dependencies': [api, cluster, common, config, insight_service, libevent, systemd, web],
}}
