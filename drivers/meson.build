mnl = dependency('libmnl')
pcap = dependency('libpcap')
driver_layers = [api, dpdk, mnl, net, pcap]

drivers = declare_dependency(
  dependencies: driver_layers,
  link_with: static_library('drivers',
    files('capture.c', 'dpdk_driver.c', 'dpdk_transport.c', 'driver.c', 'eal.c', 'memif_guard.c',
          'port.c', 'port_plan.c', 'private_link.c', 'settings_driver.c', 'sleeper.c', 'socket_driver.c',
          'socket_transport.c', 'system_memory.c'),
    dependencies: driver_layers))
