project('shrike', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=release',
                    'debug=true', 'b_lto=true'])

add_project_arguments(
  '-D_GNU_SOURCE', '-DSHRIKE_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wundef', '-Wvla',
  '-Wwrite-strings', '-Wpointer-arith',
  # Packets and arena pieces are read through several struct types.
  '-fno-strict-aliasing',
  # Fields that were just stored one by one stall a load that takes several as a vector.
  '-fno-tree-slp-vectorize',
  language: 'c')

# Clang's sanitized build also serves the fuzzers, which need only a counter on each edge.
if meson.get_compiler('c').get_id() == 'clang' and 'address' in get_option('b_sanitize')
  add_project_arguments('-fsanitize-coverage=inline-8bit-counters,pc-table',
                        '-D__SANITIZE_ADDRESS__', # as GCC does
                        language: 'c')
endif

# Meson's own option for this does not reach GCC's link step.
if get_option('b_lto') and meson.get_compiler('c').get_id() == 'gcc'
  add_project_link_arguments('-flto=auto', language: 'c')
endif

includes = include_directories('.', 'dataplane')
dpdk = dependency('libdpdk', include_type: 'system')
# GCC inlines nothing between files that differ in -march, so all take DPDK's.
foreach flag : run_command('pkg-config', '--cflags', 'libdpdk', check: true).stdout().split()
  if flag.startswith('-march=')
    add_project_arguments(flag, language: 'c')
  endif
endforeach
threads = dependency('threads')
xxhash = dependency('libxxhash')
sodium = dependency('libsodium')
jansson = dependency('jansson')
systemd = dependency('libsystemd')
libm = meson.get_compiler('c').find_library('m')

# Folders add their programs here, so that all of them land at the top of the build folder.
programs = {}

subdir('dataplane/base')
subdir('dataplane/api')
subdir('dataplane/resp')
subdir('dataplane/net')
subdir('dataplane/store')
subdir('dataplane/commands')
subdir('dataplane/insight')
subdir('dataplane/engine')
subdir('dataplane/peer')
subdir('dataplane/proxy')
subdir('dataplane/replica')
subdir('drivers')
subdir('dataplane/admin')
subdir('dataplane/main')

subdir('control')
subdir('scripts/packaging')

subdir('tests/bench')
subdir('tests/unit')
subdir('tests/e2e')
subdir('tests/sim')
subdir('tests/fuzz')

executables = []
foreach name, program : programs
  executables += executable(name, kwargs: program, install: true)
endforeach
alias_target('programs', executables + e2e_programs)
