// Gives a client its replies, in the order of its requests.
#pragma once

#include "proxy/job.h"

// Ends the caller's first job, whose reply has just been put in the client's stream.
void caller_pop(struct proxy_core *self, struct caller *caller, uint32_t length, bool is_error);

// Passes on the replies that are next in order.
void caller_deliver(struct proxy_core *self, struct caller *caller);
// Does all that a touched caller needs: retries, replies, and letting the client go on. The client
// may be closed.
void caller_serve(struct proxy_core *self, struct caller *caller);
// The client has gone.
void caller_forget(struct proxy_core *self, struct caller *caller);
