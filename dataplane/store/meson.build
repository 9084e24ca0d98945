store_sources = files(
  'arena.c', 'buffer_supply.c', 'index.c', 'node.c', 'prefetch.c', 'reclaim.c', 'staged_copy.c',
  'store.c',
  'eviction.c', 'flush.c', 'quota.c', 'store_check.c', 'watch.c',

  'blob.c', 'rope.c', 'string_value.c',

  'block_pack.c', 'id_block.c', 'id_selection.c', 'id_unpack.c', 'list_ends.c', 'list_middle.c',
  'text_block.c',

  'collection.c', 'prefetch_tree.c', 'tree_change.c', 'tree_check.c', 'tree_inner.c', 'tree_leaf.c',
  'tree_search.c', 'zset.c', 'zset_sort.c',
)

store = declare_dependency(
  dependencies: [base, xxhash.partial_dependency(compile_args: true)],
  link_with: static_library('store', store_sources, dependencies: [base, xxhash]))
