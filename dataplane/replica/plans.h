// Brings slots into line with the map. A follower learns its part from its primary's claim, so the
// map only makes a node primary, deposes it, or lets it drop a copy.
// These run on the shard's core, and hold its store.
#pragma once

#include "replica/shard.h"

void plans_adopt(struct shard *shard, const struct cluster_map *map);
// Does what was left for later: see shard_review_by.
void plans_review(struct shard *shard);
// The slot's predecessor has yielded.
void plans_succeed(struct shard *shard, struct slot_state *slot);
