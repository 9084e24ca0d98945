pcap = dependency('libpcap')

drivers_sources = files(
  'capture.c', 'dpdk_driver.c', 'dpdk_transport.c', 'driver.c', 'eal.c', 'memif_guard.c', 'port.c',
  'port_config.c', 'port_plan.c', 'private_link.c', 'settings_driver.c', 'sleeper.c',
  'socket_driver.c', 'socket_transport.c', 'system_memory.c',
)
drivers_layers = [api, dependency('libmnl'), dpdk, net, pcap]
drivers = declare_dependency(
  dependencies: drivers_layers,
  link_with: static_library('drivers', drivers_sources, dependencies: drivers_layers))
