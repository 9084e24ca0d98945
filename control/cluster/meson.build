planner = declare_dependency(
  dependencies: api,
  link_with: static_library('planner',
    files('draft.c', 'failover.c', 'first_map.c', 'moves.c', 'placement.c', 'planner.c', 'quota.c',
          'verdict.c'),
    dependencies: api))
