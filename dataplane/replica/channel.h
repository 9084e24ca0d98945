// Applies each record of another node's log exactly once, whichever connection and core it comes
// by. `worker` is the calling core's shard.
#pragma once

#include "replica/shard.h"

// Makes a connection the only one that may apply this log, and gives it a `session`. NULL if the
// log cannot go on from the offset given. Holds no store.
struct channel *channel_resume(struct shard *worker, uint64_t incarnation,
                               const struct hello *hello, uint64_t *session);

struct channel_slice {
    bool has_more; // call again, with no new input
    bool has_refused;
    bool is_malformed;
};

// Applies some of `input`, which starts at `offset` in the log, and drops that from it. The channel
// is locked. It may leave stores held.
struct channel_slice channel_apply(struct shard *worker, struct channel *channel,
                                   struct byte_queue *input, uint64_t offset);
