// A feed's log: records that wait to be acknowledged. All of these hold the shard's store.
//
// Each record gets the node's current stamp, and a feed publishes the stamp of its oldest record.
// So any core can tell, with no lock, whether all that a reply depends on has been acknowledged.
#pragma once

#include "replica/shard.h"

// The feed for a member, which is started if need be. NULL if all are taken. On the shard's core.
struct feed *log_open(struct shard *shard, const struct cluster_member *member);
// Empties a log and gives it a new number. Replies that wait for it go ahead, unless it has failed.
void log_renew(struct feed *feed);

// Sees that the logs have pages for `bytes`, and for evictions on the way. It may evict.
bool logs_reserve(struct shard *shard, size_t bytes);

// These three add nothing if pages are short. They never evict.
bool log_append(struct feed *feed, const struct record_header *header,
                const struct byte_queue *payload);
// The next `size` bytes are a record, with its header.
bool log_append_whole(struct feed *feed, struct byte_cursor *record, size_t size);
// Also asks for a STATUS that takes the claim in.
bool log_append_claim(struct feed *feed, const struct slot_state *slot, enum record_type type,
                      enum claim_kind kind);

// Makes a slot's next replies wait for all that is now in this log.
void log_stamp(struct feed *feed, struct slot_state *slot);
// Closes the connections whose replies wait for this log, if the slot has records in it.
void log_fail(struct feed *feed, const struct slot_state *slot);

static inline bool log_has_unacknowledged(const struct feed *feed, const struct slot_state *slot)
{
    return atomic_load_explicit(&feed->oldest_stamp, memory_order_relaxed) <= slot->stamp;
}

// Before sending: later records get later stamps.
void log_close_batch(struct feed *feed);
void log_acknowledge(struct feed *feed, uint64_t offset);
