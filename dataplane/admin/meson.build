admin_sources = files(
  'config_ops.c',
  'capture_ops.c', 'counter_ops.c',
  'admin.c', 'node_ops.c', 'ops.c', 'serve.c', 'supervisor.c',
  'cluster_ops.c',
  'insight_ops.c',
)

admin_layers = [systemd, drivers, engine, peer]
admin = declare_dependency(
  dependencies: admin_layers,
  link_with: static_library('admin', admin_sources, dependencies: admin_layers))
