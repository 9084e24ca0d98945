version = vcs_tag(input: 'version.c.in', output: 'version.c', fallback: 'unknown build',
                   command: ['git', 'describe', '--always', '--dirty'])

base = declare_dependency(
  include_directories: includes,
  dependencies: [threads, libm],
  link_with: static_library('base',
    files('byte_queue.c', 'chunk_pool.c', 'decimal.c', 'failure.c', 'region.c', 'safe_text.c'),
    version, include_directories: includes))
