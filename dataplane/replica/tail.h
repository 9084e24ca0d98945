// When a primary dies, two replicas differ by the writes that were in flight. So each keeps the
// last records that it has applied, and the one that is ahead gives them to the other. A copy would
// do too, but it takes long, and leaves the slot with one whole copy meanwhile.
//
//   the new primary is ahead:  CLAIM, "differs", TAIL records, CLAIM, "level"
//   the follower is ahead:     CLAIM, TAIL frames and "lost", CLAIM, "level"
//
// All of these hold the shard's store, unless they say otherwise.
#pragma once

#include "replica/effect_apply.h"
#include "replica/shard.h"

void tails_init(struct shard *shard, struct store *store);
// Gives back the memory of those that have long been idle.
void tails_trim(struct shard *shard);

// Takes the slot to `next`, after `effect` has been applied to it. It may evict.
void tail_advance(struct shard *shard, struct slot_state *slot, struct version next,
                  struct bytes effect);

// Whether a TAIL record, which is sound, is the slot's next.
bool tail_fits(const struct slot_state *slot, const struct record_header *header,
               struct bytes payload);
// Applies one that fits. `worker` is the running core's shard.
enum effect_outcome tail_apply(struct shard *worker, const struct record_header *header,
                               struct bytes payload, struct request_space space);

// Adds to a feed's log what is kept of these slots, as far as there is room.
void tails_send(struct feed *feed, const struct slot_set *slots);
// Writes what the channel's primary lacks to `out`, and stops following those slots, so that they
// are claimed again. The channel is locked. It takes stores as it needs them.
void tails_offer(struct shard *worker, const struct channel *channel, struct byte_queue *out);
