ledger_layers = [api, libevent, libm]
ledger = declare_dependency(
  dependencies: ledger_layers,
  link_with: static_library('ledger',
    files('archive.c', 'cluster_report.c', 'detect.c', 'digest.c', 'digest_encode.c', 'findings.c',
          'ledger.c', 'report.c', 'series.c', '../ctl/figure.c', '../daemon/allocate.c'),
    dependencies: ledger_layers))
