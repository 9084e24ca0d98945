peer_sources = files(
  'accept.c', 'dial.c', 'handshake.c', 'membership.c',
)
peer_layers = [engine, xxhash]
peer = declare_dependency(
  dependencies: peer_layers,
  link_with: static_library('peer', peer_sources, dependencies: peer_layers))
