// The connections that carry a shard's logs to its followers. These run on the shard's core.
#pragma once

#include "replica/shard.h"

void feeds_init(struct shard *shard);
// Sends, takes in acknowledgements, and runs timers. Holds the store. Lowers shard->tend_ns to when
// it must run again. True if any log moved.
bool feeds_tend(struct shard *shard, bool is_tick);
void feeds_stop(struct shard *shard);

// Takes the shard's own store, and tells it the time.
void shard_hold(struct shard *shard);
