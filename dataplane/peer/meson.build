peer = declare_dependency(
  dependencies: engine,
  link_with: static_library('peer', files('accept.c', 'dial.c', 'handshake.c', 'membership.c'),
    dependencies: [engine, xxhash]))
