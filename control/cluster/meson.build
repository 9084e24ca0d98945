planner = declare_dependency(
  dependencies: api,
  link_with: static_library('planner',
    files('draft.c', 'failover.c', 'first_map.c', 'moves.c', 'placement.c', 'planner.c', 'quota.c',
          'verdict.c'),
    dependencies: api))

cluster_sources = files(
  'cluster.c', 'courier.c', 'enrolment.c', 'gather.c', 'leader.c', 'records.c', 'roster.c',
  'status.c', 'survey.c', 'wishes.c',
  '../etcd/client.c', '../etcd/http_pool.c', '../etcd/lease.c', '../etcd/mirror.c',
  '../etcd/requests.c', '../etcd/snapshot.c',
)
cluster_layers = [planner, dependency('libcurl')]
