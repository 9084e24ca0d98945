commands_sources = files(
  'access.c', 'algebra.c', 'algebra_source.c', 'btrees.c', 'call.c', 'clients.c',
  'collection_key.c', 'collection_reply.c', 'collection_write.c', 'command.c', 'config.c',
  'connection.c', 'counters.c', 'draft.c', 'execute.c', 'expiry.c', 'families.c', 'glob.c',
  'hashes.c', 'info.c', 'introspection.c', 'keys.c', 'keyspace.c', 'labels.c', 'lists.c',
  'long_reply.c', 'passwords.c', 'queueing.c', 'scan.c', 'server_commands.c', 'set_algebra.c',
  'sets.c', 'slowlog.c', 'strings.c', 'substrings.c', 'table.c', 'tenants.c', 'text.c',
  'timelines.c', 'transactions.c', 'ttl.c', 'zset_algebra.c', 'zset_ranges.c', 'zsets.c',
)
commands_layers = [api, resp, sodium, store]
commands = declare_dependency(
  dependencies: commands_layers,
  link_with: static_library('commands', commands_sources, dependencies: commands_layers))
