host = declare_dependency(
  dependencies: [api, jansson],
  link_with: static_library(
    'host', 'appliance.c', 'appliance_config.c', 'appliance_record.c', 'checkup.c', 'nic.c',
    'steps.c', 'sysfs.c', 'topology.c',
    c_args: '-DSHRIKE_DATA="@0@"'.format(get_option('prefix') / get_option('datadir') / 'shrike'),
    dependencies: [api, config, jansson, sodium]))
