sim = declare_dependency(
  dependencies: [net, cmocka],
  link_with: static_library('sim', files('host.c', 'script.c'), dependencies: [net, cmocka],
                            build_by_default: false))

foreach name : ['frames', 'link', 'tcp', 'trouble']
  test(name, executable(name + '_test', name + '_test.c', dependencies: sim,
                        build_by_default: false),
       suite: 'sim', timeout: 120)
endforeach

subdir('cluster')
