config_sources = files(
  'change.c', 'edit.c', 'rewrite.c',
)
config_layers = [api]
config = declare_dependency(
  dependencies: config_layers,
  link_with: static_library('config', config_sources, dependencies: config_layers))
