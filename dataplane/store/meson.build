store_sources = files(
  'arena.c', 'blob.c', 'block_pack.c', 'buffer_supply.c', 'collection.c', 'demand.c', 'eviction.c',
  'flush.c', 'id_block.c', 'id_selection.c', 'id_unpack.c', 'index.c', 'list_ends.c',
  'list_middle.c', 'node.c', 'prefetch.c', 'prefetch_tree.c', 'quota.c', 'reclaim.c', 'rope.c',
  'staged_copy.c', 'store.c', 'store_check.c', 'string_value.c', 'text_block.c', 'tree_change.c',
  'tree_check.c', 'tree_inner.c', 'tree_leaf.c', 'tree_search.c', 'watch.c', 'zset.c',
  'zset_sort.c',
)
store_layers = [base, xxhash]
store = declare_dependency(
  dependencies: store_layers,
  link_with: static_library('store', store_sources, dependencies: store_layers))
