// A server that does no work: it finds where each command ends and answers with the same canned
// reply. Its rate is the limit that the transport and the client set for any real server.
#pragma once

#include <stdatomic.h>

#include "base/transport.h"

#define RESPONDER_MAX_CLIENTS 4096
#define RESPONDER_MAX_REPLY (1 << 20)

// Replies with a string of `value_size` bytes, or with +OK for 0, until `stop` is set. Prints
// "ready on ADDRESS" once its memory is in place.
void responder_run(struct transport *transport, const union endpoint *address, size_t value_size,
                   const atomic_bool *stop);
