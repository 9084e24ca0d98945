// Sends jobs, and sends them again, so that a client's commands on one key run in their order.
//
// All that a client has in flight was sent on one lane under one layout, so one key's commands
// are on one link, where a refusal also refuses what follows. After a refusal or a change, new jobs
// wait. Once none is in flight, a pass sends the waiting ones in order, and any that cannot go
// holds back the later ones that may share a key with it.
#pragma once

#include "proxy/state.h"

// A client may have replies of about this size on their way, going by those that it had of late.
#define CALLER_WINDOW_BYTES ((size_t)1 << 20)

// For the caller's last job, which has just been added.
void dispatch_new(struct proxy_core *self, struct job *job);
// Makes a pass, if it is time for one.
void dispatch_waiting(struct proxy_core *self, struct caller *caller);
// Touches the callers whose next pass is due: all, after a `change` of map.
void dispatch_tick(struct proxy_core *self, bool change);
