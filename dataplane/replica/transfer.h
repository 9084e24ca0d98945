// Sends copies to the followers that differ: one follower at a time, all its slots in one pass.
#pragma once

#include "replica/shard.h"

// Does one short step, if one is due, on the shard's core with its store held. Returns when to call
// again, unless an acknowledgement or a verdict comes first.
uint64_t transfer_advance(struct shard *shard);
// Gives up the copy on this feed, if there is one.
void transfer_cancel(struct feed *feed);
