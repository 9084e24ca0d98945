common_sources = files(
  'allocate.c', 'figure.c',
)
common_layers = [api]
common = declare_dependency(
  dependencies: common_layers,
  link_with: static_library('common', common_sources, dependencies: common_layers))
