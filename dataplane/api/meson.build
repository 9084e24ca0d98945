api_sources = files(
  'address.c', 'cluster_encoding.c', 'config_text.c', 'message.c', 'node_report.c', 'runtime.c',
  'setting_types.c', 'settings.c', 'settings_cluster.c', 'settings_files.c', 'settings_help.c',
  'settings_http.c', 'settings_load.c', 'slot.c', 'summary.c', 'tenant_fields.c', 'uniques.c',
)
api_layers = [base, dependency('inih'), jansson, sodium, xxhash]
api = declare_dependency(
  dependencies: api_layers,
  link_with: static_library('api', api_sources, dependencies: api_layers))
