insight_layers = [commands, xxhash]
insight = declare_dependency(
  dependencies: insight_layers,
  link_with: static_library('insight',
    files('collector.c', 'largest.c', 'recorder.c', 'tail.c', 'tally.c'),
    dependencies: insight_layers))
