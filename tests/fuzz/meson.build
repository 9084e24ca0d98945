# Only Clang's sanitized build can link these. Other builds list them for clang-tidy.
fuzz_main = declare_dependency(
  dependencies: [base, xxhash],
  link_args: '-fsanitize=fuzzer',
  link_whole: static_library('fuzz', 'fuzz.c', dependencies: [base, xxhash],
                             build_by_default: false))
rig = declare_dependency(
  dependencies: sim_boxes,
  link_with: static_library('rig', 'rig.c', dependencies: sim_boxes, build_by_default: false))

fuzz_targets = {
  'frames': [sim],
  'commands': [rig, effects_fixture],
  'replication': [rig, effects_fixture],
  'admin': [rig, admin, config, ledger],
}

fuzzers = []
foreach name, layers : fuzz_targets
  fuzzers += executable(name, name + '.c', dependencies: [fuzz_main] + layers,
                        build_by_default: false)
endforeach
alias_target('fuzzers', fuzzers)
