proxy_sources = files(
  'admit.c', 'deliver.c', 'dispatch.c', 'job.c', 'link.c', 'merge.c', 'proxy.c', 'receive.c',
  'span.c', 'split.c', 'transaction.c',
)
proxy_layers = [peer]
proxy = declare_dependency(
  dependencies: proxy_layers,
  link_with: static_library('proxy', proxy_sources, dependencies: proxy_layers))
