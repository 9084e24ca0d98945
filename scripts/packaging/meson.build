# What an installed node has besides its programs.
prefix = get_option('prefix')
datadir = get_option('datadir')
paths = {
  'bindir': prefix / get_option('bindir'),
  'datadir': prefix / datadir,
  'sandbox': import('fs').read('sandbox.conf').strip(),
}

foreach unit : ['shrike.service', 'shrike-control.service', 'shrike-nic.service']
  configure_file(input: unit, output: unit, configuration: paths,
                 install_dir: get_option('unit_dir'))
endforeach
install_data(configure_file(input: 'tmpfiles.conf', output: 'tmpfiles.conf', configuration: paths),
             rename: 'shrike.conf', install_dir: 'lib/tmpfiles.d')
install_data('sysusers.conf', rename: 'shrike.conf', install_dir: 'lib/sysusers.d')
install_data('shrike.conf', 'alerts.yml', 'bifurcated.conf', install_dir: datadir / 'shrike')

completions = datadir / 'bash-completion/completions'
install_data('completion.bash', rename: 'shrike', install_dir: completions)
foreach name : ['shrike-control', 'shrike-gen', 'shrikectl']
  install_symlink(name, pointing_to: 'shrike', install_dir: completions)
endforeach
