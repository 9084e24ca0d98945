proxy = declare_dependency(
  dependencies: peer,
  link_with: static_library('proxy',
    files('admit.c', 'deliver.c', 'dispatch.c', 'job.c', 'link.c', 'merge.c', 'proxy.c',
          'receive.c', 'span.c', 'split.c', 'transaction.c'),
    dependencies: peer))
