// A read of a long range goes in slices, one in each round, so that other clients need not wait.
//
// The command runs again for each slice. The slices gather aside, and join the connection's replies
// in one step if the key has not changed since the first. So the reply is that of one moment, and
// until then the command can still fail or be refused. A read whose key has changed starts again,
// and after a second change it runs in one go, or it might never end.
#pragma once

#include "commands/call.h"

// A range with more items or bytes than these is a long one.
#define LONG_REPLY_ITEMS 2048
#define LONG_REPLY_BYTES ((size_t)256 << 10)

// Writes the items of `range` from the first on, and returns how many: at least one, and no more
// once reply_has_reached(reply, stop).
typedef size_t items_writer(struct reply *reply, const void *source, struct index_range range,
                            size_t stop);

struct items {
    items_writer *write;
    const void *source;
    size_t count;
    size_t least_size; // about what a short item costs, in bytes of reply
    // For a search, whose array has no header yet: the writer counts its elements here. Its items
    // are places to look, and it may pass more of them than its range has if they cost less.
    size_t *found;
};

// It lags by up to a page.
static inline bool reply_has_reached(const struct reply *reply, size_t stop)
{
    return reply->queue->length + reply->missing >= stop;
}

// With no key, each slice tells of its own moment. A search needs a session that may pause, and no
// key.
void reply_in_slices(struct call *call, const struct key *key, const struct items *items);

// Ends the reply of a read of one key with these items. Only its header comes before them.
ALWAYS_INLINE void reply_items(struct call *call, const struct key *key, items_writer *write,
                               const void *source, size_t count)
{
    struct reply *reply = &call->reply;
    if (count == 0)
        return;
    if (LIKELY(count <= LONG_REPLY_ITEMS && call->session->paused_stores == 0)) {
        reply_commit(reply);
        struct byte_mark start = byte_queue_mark(reply->queue);
        size_t stop = start.length + LONG_REPLY_BYTES;
        if (LIKELY(write(reply, source, (struct index_range){0, count}, stop) == count))
            return;
        reply_rewind_to(reply, start);
    }
    reply_in_slices(call, key, &(struct items){write, source, count, .least_size = 16});
}

// The same for a part of a string, as a whole bulk reply.
void reply_substring(struct call *call, const struct key *key, struct value value,
                     struct index_range range);

// What a session's unfinished reply holds.
size_t long_reply_bytes(const struct session *session);
// Drops what a paused command has left. Its `paused_stores` are held.
void session_end_pause(struct session *session);
