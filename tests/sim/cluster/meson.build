test('cluster',
     executable('cluster_test',
                files('box.c', 'clients.c', 'control.c', 'faults.c', 'history.c', 'main.c', 'wire.c',
                      'world.c'),
                dependencies: [replica, proxy, planner],
                link_args: '-Wl,--wrap=clock_gettime,--wrap=usleep,--wrap=sched_yield',
                build_by_default: false),
     suite: 'sim', timeout: 300)
