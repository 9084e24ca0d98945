cmocka = dependency('cmocka')

effects_fixture = declare_dependency(
  dependencies: [effects, cmocka],
  link_with: static_library('effects_fixture', 'effects_fixture.c', 'write_generator.c',
                            dependencies: [effects, cmocka], build_by_default: false))

# NAME is built from NAME_test.c.
unit_tests = {
  'byte_queue': [base],

  'command_table': [commands],
  'decimal': [base],
  'real': [resp, libm],
  'effects': [effects_fixture],
  'frame': [replica],
  'id_text': [resp],
  'reply_reader': [resp],
  'workload': [workloads],
  'collection': [store],
  'id_unpack': [store],
  'keyspaces': [store],
  'list': [store],
  'request': [resp],
  'shortage': [effects_fixture],
  'store': [store],

  'config_edit': [api, config],
  'message': [api],
  'settings': [api],
  'planner': [planner_model],
  'insight': [insight, ledger],
  'socket_transport': [drivers],
  'capture': [drivers],
}

foreach name, layers : unit_tests
  test(name, executable(name + '_test', name + '_test.c', dependencies: layers + [cmocka],
                        build_by_default: false),
       suite: 'unit', timeout: 120, workdir: meson.project_source_root())
endforeach
