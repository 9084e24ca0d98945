// A node's half of the internal commands in words.h.
#pragma once

#include "engine/core.h"
#include "peer/handshake.h"

enum peer_outcome {
    PEER_IGNORED, // not from a box of this cluster: treat it as an unknown command
    PEER_ANSWERED,
    PEER_JOINED, // answered too, and `purpose` is set
};

// For a role's `run_unknown`. A proxy's link stays a client, whose session has a `peer_kind`. To
// take a PEER_REPLICA link for itself, the caller uses client_detach.
enum peer_outcome peer_accept(const struct membership *membership, struct core *core,
                              struct client *client, const struct request *request,
                              struct purpose *purpose);
