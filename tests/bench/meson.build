workloads = declare_dependency(
  dependencies: resp,
  link_with: static_library('workloads',
    files('histogram.c', 'key_picker.c', 'pattern.c', 'presets.c', 'workload.c'),
    dependencies: resp))

programs += {'shrike-gen': {
  'sources': files('load.c', 'load_datagrams.c', 'load_replies.c', 'load_streams.c', 'main.c',
                   'options.c', 'pcap_writer.c', 'report.c', 'responder.c'),
  'dependencies': [workloads, drivers, jansson, pcap],
}}

planner_model = declare_dependency(
  dependencies: planner,
  link_with: static_library('planner_model', 'planner_model.c', dependencies: planner,
                            build_by_default: false))
executable('planning', 'planning.c', dependencies: planner_model, build_by_default: false)
