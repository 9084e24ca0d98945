engine_sources = files(
  'buffers.c', 'client.c', 'datagram.c', 'division.c', 'engine.c', 'gather.c', 'handover.c',
  'loop.c', 'observe.c', 'provision.c', 'round.c', 'tenancy.c', 'throttle.c',
)
engine_layers = [commands, dpdk, insight]
engine = declare_dependency(
  dependencies: engine_layers,
  link_with: static_library('engine', engine_sources, dependencies: engine_layers))
