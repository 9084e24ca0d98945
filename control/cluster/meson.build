planner_sources = files(
  'draft.c', 'failover.c', 'first_map.c', 'moves.c', 'placement.c', 'planner.c', 'quota.c',
  'verdict.c',
)
planner_layers = [api]
planner = declare_dependency(
  dependencies: planner_layers,
  link_with: static_library('planner', planner_sources, dependencies: planner_layers))

cluster_sources = files(
  'cluster.c', 'compaction.c', 'courier.c', 'enrolment.c', 'gather.c', 'leader.c', 'records.c',
  'roster.c', 'status.c', 'survey.c', 'tenant_changes.c', 'wishes.c',
)
cluster = declare_dependency(sources: cluster_sources, dependencies: [etcd, planner])
