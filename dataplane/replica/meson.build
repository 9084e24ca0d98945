effects = declare_dependency(
  dependencies: engine,
  link_with: static_library('effects',
    files('census.c', 'effect_apply.c', 'effect_build.c', 'effect_copy.c', 'effect_follow.c',
          'effect_forms.c', 'effect_piece.c', 'effect_record.c', 'effect_rules.c', 'effect_step.c',
          'effect_writer.c', 'effects.c'),
    dependencies: engine))

replica_sources = files('admission.c', 'channel.c', 'feed.c', 'following.c', 'frame.c', 'holding.c',
  'intake.c', 'leading.c', 'log.c', 'plans.c', 'replica.c', 'report.c', 'tail.c', 'transfer.c')
replica = declare_dependency(
  dependencies: [effects, peer],
  link_with: static_library('replica', replica_sources, dependencies: [effects, peer]))
