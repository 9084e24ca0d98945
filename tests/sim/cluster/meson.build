sim_boxes = declare_dependency(
  dependencies: [replica, proxy],
  link_args: '-Wl,--wrap=clock_gettime,--wrap=usleep,--wrap=sched_yield',
  link_with: static_library('sim_boxes', files('box.c', 'wire.c', 'world.c'),
                            dependencies: [replica, proxy], build_by_default: false))

test('cluster',
     executable('cluster_test', files('clients.c', 'control.c', 'faults.c', 'history.c', 'main.c'),
                dependencies: [sim_boxes, planner], build_by_default: false),
     suite: 'sim', timeout: 300)
