inih = dependency('inih')

api = declare_dependency(
  dependencies: [base, inih, jansson, sodium, libm],
  link_with: static_library('api',
    files('address.c', 'setting_types.c', 'settings.c', 'settings_cluster.c',
          'settings_files.c', 'settings_help.c', 'settings_http.c',
          'settings_load.c', 'slot.c',
          'cluster_encoding.c', 'node_report.c',
          'summary.c', 'uniques.c',
          'config_text.c', 'tenant_fields.c', 'message.c', 'runtime.c'),
    dependencies: [base, inih, jansson, sodium, libm, xxhash]))
