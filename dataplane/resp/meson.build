resp_sources = files(
  'id_text.c', 'inline_request.c', 'real.c', 'reply.c', 'reply_reader.c', 'request.c',
)
resp_layers = [base]
resp = declare_dependency(
  dependencies: resp_layers,
  link_with: static_library('resp', resp_sources, dependencies: resp_layers))
