insight_sources = files(
  'collector.c', 'largest.c', 'recorder.c', 'tail.c', 'tally.c',
)
insight_layers = [commands, xxhash]
insight = declare_dependency(
  dependencies: insight_layers,
  link_with: static_library('insight', insight_sources, dependencies: insight_layers))
