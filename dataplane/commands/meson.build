command_sources = files(
  'call.c', 'command.c', 'execute.c', 'families.c', 'queueing.c', 'table.c',

  'glob.c', 'text.c', 'ttl.c',
  'config.c', 'connection.c', 'info.c', 'keys.c', 'server_commands.c', 'strings.c',

  'lists.c', 'timelines.c', 'transactions.c',
)

command_layers = [api, resp, store, sodium]
commands = declare_dependency(
  dependencies: command_layers,
  link_with: static_library('commands', command_sources, dependencies: command_layers))
