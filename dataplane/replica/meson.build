effects_sources = files(
  'census.c', 'effect_apply.c', 'effect_build.c', 'effect_copy.c', 'effect_follow.c',
  'effect_forms.c', 'effect_piece.c', 'effect_record.c', 'effect_room.c', 'effect_rules.c',
  'effect_step.c', 'effect_writer.c', 'effects.c',
)
effects_layers = [engine]
effects = declare_dependency(
  dependencies: effects_layers,
  link_with: static_library('effects', effects_sources, dependencies: effects_layers))

replica_sources = files(
  'admission.c', 'channel.c', 'feed.c', 'following.c', 'frame.c', 'holding.c', 'intake.c',
  'leading.c', 'log.c', 'plans.c', 'replica.c', 'report.c', 'tail.c', 'transfer.c',
)
replica_layers = [effects, peer]
replica = declare_dependency(
  dependencies: replica_layers,
  link_with: static_library('replica', replica_sources, dependencies: replica_layers))
