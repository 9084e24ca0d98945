// A primary's side of a slot: its followers, their leases, and whether it may serve.
// All of these hold the slot's store.
#pragma once

#include "replica/shard.h"

// Works out, from its followers, until when the slot is served and which logs get its records.
void leading_refresh(struct shard *shard, struct slot_state *slot);
// Tells the store whether the slot is served from here, after a change of phase or followers.
void leading_set_phase(struct shard *shard, struct slot_state *slot, enum slot_phase phase);
// Replaces the followers. Those that stand as unclaimed are claimed.
void leading_set_followers(struct shard *shard, struct slot_state *slot,
                           const struct follower *followers, unsigned count);
// Leaves the slot following what it followed, if anything. It keeps its keys.
void leading_step_down(struct shard *shard, struct slot_state *slot);
// Carries a handover on. True once the slot has stepped down.
bool leading_yield(struct shard *shard, struct slot_state *slot, uint64_t now_ns);

// The peer of the feed is among the slot's followers.
struct follower *follower_on(struct slot_state *slot, const struct feed *feed);
// The follower has missed a record, or may have, and must be claimed again. Safe in a command.
void follower_lose(struct shard *shard, struct slot_state *slot, struct follower *follower);
// It has the slot's version once it has applied what is now in its log.
void follower_become_level(struct shard *shard, struct slot_state *slot, struct follower *follower);

// Claims those of a feed's slots that were lost.
void leading_claim_again(struct feed *feed);
// Takes in one slot's part of a STATUS. True if the peer has now yielded the slot.
bool leading_hear(struct feed *feed, struct slot_state *slot, enum slot_verdict verdict,
                  const struct status *status);

// Takes a sound TAIL record from a replica that is ahead. Between rounds, on the shard's core.
void leading_catch_up(struct feed *feed, const struct record_header *header, struct bytes payload);

// The sink for a node's effects.
void leading_record(struct effect_sink *sink, enum effect_class class, unsigned number,
                    const struct byte_queue *payload);
