cmocka = dependency('cmocka')

effects_fixture = declare_dependency(
  dependencies: [effects, cmocka],
  link_with: static_library('effects_fixture', 'effects_fixture.c', 'write_generator.c',
                            dependencies: [effects, cmocka], build_by_default: false))

# NAME is built from NAME_test.c.
unit_tests = {
  'appliance': [host],
  'byte_queue': [base],
  'capture': [drivers],
  'collection': [store],
  'command_table': [commands],
  'config_edit': [api, config],
  'decimal': [base],
  'effects': [effects_fixture],
  'frame': [replica],
  'id_text': [resp],
  'id_unpack': [store],
  'insight': [insight, ledger],
  'keyspaces': [store],
  'list': [store],
  'message': [api],
  'planner': [planner_model],
  'port_config': [drivers],
  'real': [resp, libm],
  'reply_reader': [resp],
  'request': [resp],
  'settings': [api],
  'shortage': [effects_fixture],
  'socket_transport': [drivers],
  'store': [store],
  'workload': [workloads],
}

foreach name, layers : unit_tests
  test(name, executable(name + '_test', name + '_test.c', dependencies: layers + [cmocka],
                        build_by_default: false),
       suite: 'unit', timeout: 120, workdir: meson.project_source_root())
endforeach
