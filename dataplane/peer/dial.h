// Opens a link to a node: connects, and does the caller's half of the handshake.
#pragma once

#include "peer/handshake.h"
#include "resp/reply_reader.h"

enum dial_outcome {
    DIAL_OPEN,
    DIAL_UNREACHABLE,
    DIAL_STRANGER,  // what answered does not have the cluster secret
    DIAL_RESTARTED, // another run of the node answered
    DIAL_REFUSED,   // the node is full, or does not know the tenant yet
};

struct dial;

// Called once, from the transport's `poll`. With DIAL_OPEN, the callee sets the `handler` and the
// `owner` of dial->stream, and `rest` is what has followed the handshake. Otherwise it is NULL.
typedef void dial_callback(struct dial *dial, enum dial_outcome outcome, struct bytes rest);

struct dial {
    // The caller sets these. The purpose's version and incarnation are filled in for it.
    const struct membership *membership;
    struct transport *transport;
    struct chunk_pool *pool; // for the stream's `out`
    dial_callback *done;
    struct purpose purpose;

    struct stream_handler handler;
    struct stream *stream;
    uint64_t incarnation; // that the node must have
    struct nonce nonce;
    bool has_joined;
    struct reply_reader reader;
};

// False if no connection can be started. There is no time limit: the caller cancels.
bool dial_start(struct dial *dial, const struct cluster_member *member);
// For a dial that has started, and whose callback has not come.
void dial_cancel(struct dial *dial);

// Completes "the node ...".
const char *dial_outcome_text(enum dial_outcome outcome);
