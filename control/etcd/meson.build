etcd_sources = files(
  'client.c', 'http_pool.c', 'lease.c', 'mirror.c', 'requests.c', 'snapshot.c',
)
etcd = declare_dependency(sources: etcd_sources, dependencies: dependency('libcurl'))
