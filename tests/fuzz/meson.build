fuzz_main = declare_dependency(
  dependencies: [base, xxhash],
  link_args: '-fsanitize=fuzzer',
  link_whole: static_library('fuzz', 'fuzz.c', dependencies: [base, xxhash]))
rig = declare_dependency(
  dependencies: sim_boxes, link_with: static_library('rig', 'rig.c', dependencies: sim_boxes))

fuzz_targets = {
  'frames': [sim],
  'commands': [rig, effects_fixture],
  'replication': [rig, effects_fixture],
  'admin': [rig, admin, config, ledger],
}

fuzzers = []
foreach name, layers : fuzz_targets
  fuzzers += executable(name, name + '.c', dependencies: [fuzz_main] + layers)
endforeach
alias_target('fuzzers', fuzzers)
