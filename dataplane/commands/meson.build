command_sources = files(
  'access.c', 'passwords.c',
  'call.c', 'command.c', 'execute.c', 'families.c', 'labels.c',
  'queueing.c', 'table.c', 'tenants.c',

  'glob.c', 'long_reply.c', 'scan.c', 'text.c', 'ttl.c',
  'clients.c', 'config.c', 'connection.c', 'info.c', 'introspection.c', 'server_commands.c',
  'slowlog.c',
  'counters.c', 'expiry.c', 'keys.c', 'keyspace.c', 'strings.c', 'substrings.c',

  'lists.c', 'timelines.c', 'transactions.c',

  'algebra.c', 'algebra_source.c',
  'collection_key.c', 'collection_reply.c', 'collection_write.c', 'draft.c',
  'btrees.c', 'hashes.c', 'set_algebra.c', 'sets.c', 'zset_algebra.c', 'zset_ranges.c', 'zsets.c',
)

command_layers = [api, resp, store, sodium, libm]
commands = declare_dependency(
  dependencies: command_layers,
  link_with: static_library('commands', command_sources, dependencies: command_layers))
