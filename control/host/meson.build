data_folder = get_option('prefix') / get_option('datadir') / 'shrike'

host_sources = files(
  'appliance.c', 'appliance_config.c', 'appliance_record.c', 'checkup.c', 'nic.c', 'steps.c',
  'sysfs.c', 'topology.c',
)
host_layers = [api, config]
host = declare_dependency(
  dependencies: host_layers,
  link_with: static_library('host', host_sources, dependencies: host_layers,
                            c_args: '-DSHRIKE_DATA="@0@"'.format(data_folder)))
