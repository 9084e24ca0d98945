admin_sources = files(
  'admin.c', 'capture_ops.c', 'cluster_ops.c', 'config_ops.c', 'counter_ops.c', 'insight_ops.c',
  'node_ops.c', 'ops.c', 'serve.c', 'supervisor.c',
)
admin_layers = [drivers, engine, peer, systemd]
admin = declare_dependency(
  dependencies: admin_layers,
  link_with: static_library('admin', admin_sources, dependencies: admin_layers))
