ledger_sources = files(
  'archive.c', 'cluster_report.c', 'detect.c', 'digest.c', 'digest_encode.c', 'findings.c',
  'ledger.c', 'report.c', 'series.c',
)
ledger_layers = [api, common]
ledger = declare_dependency(
  dependencies: ledger_layers,
  link_with: static_library('ledger', ledger_sources, dependencies: ledger_layers))

insight_service = declare_dependency(sources: files('service.c'), dependencies: ledger)
