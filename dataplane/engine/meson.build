engine_layers = [commands, insight, dpdk]
engine = declare_dependency(
  dependencies: engine_layers,
  link_with: static_library('engine',
    files('buffers.c', 'client.c', 'datagram.c', 'division.c', 'engine.c', 'gather.c', 'handover.c',
          'loop.c', 'observe.c', 'provision.c', 'round.c', 'tenancy.c', 'throttle.c'),
    dependencies: engine_layers))
