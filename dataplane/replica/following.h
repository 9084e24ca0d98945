// A follower's side of a slot: whose records it takes, and to whom it has granted a lease.
// All of these hold the slot's store. A channel that they name is locked.
#pragma once

#include "replica/effect_apply.h"
#include "replica/shard.h"

enum record_outcome {
    RECORD_TAKEN,
    RECORD_REFUSED, // the slot does not follow this channel, which must not simply acknowledge it
    RECORD_LATER,   // nothing was done
};

// `frame` holds the record's slot and payload. `space` is as for effects_apply.
enum record_outcome following_take(struct shard *worker, const struct channel *channel,
                                   const struct record_header *header,
                                   const struct effect_frame *frame, struct request_space space);
// The slot cannot take a record that this channel has for it.
void following_reject(struct shard *worker, const struct channel *channel, unsigned number);
// Answers a PING that came before `now_ns`, and grants the lease if the slot follows the channel.
enum slot_verdict following_answer(struct replica *replica, const struct channel *channel,
                                   unsigned number, uint64_t now_ns);

// Drops the slot's keys, now or as soon as the store can. True if it is empty on return.
bool following_drop(struct shard *shard, struct slot_state *slot);

static inline bool following_is_empty(const struct slot_state *slot)
{
    return slot->contents == CONTENTS_WHOLE && slot->version.reign == 0;
}
