command_sources = files(
  'call.c', 'command.c', 'execute.c', 'families.c', 'queueing.c', 'table.c',

  'glob.c', 'scan.c', 'text.c', 'ttl.c',
  'clients.c', 'config.c', 'connection.c', 'info.c', 'introspection.c', 'server_commands.c',
  'slowlog.c',
  'counters.c', 'expiry.c', 'keys.c', 'keyspace.c', 'strings.c', 'substrings.c',

  'lists.c', 'timelines.c', 'transactions.c',
)

command_layers = [api, resp, store, sodium]
commands = declare_dependency(
  dependencies: command_layers,
  link_with: static_library('commands', command_sources, dependencies: command_layers))
