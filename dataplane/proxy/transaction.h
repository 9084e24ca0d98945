// Transactions, within one slot. The proxy queues the commands itself, as a node does, and sends
// them all at EXEC. A client that watches keys borrows a link, on which the node keeps its watches.
#pragma once

#include "proxy/job.h"

// Notes a command that the session has just queued.
void transaction_note(struct caller *caller, const struct request *request, enum form form);
// Whether EXEC must go to a node.
bool transaction_needs_node(const struct caller *caller);
// Writes the reason why EXEC cannot run, if there is one.
bool transaction_find_refusal(const struct caller *caller, char *text, size_t size);
// Makes the job for an EXEC. One job, and queued.size bytes, are there to take.
struct job *transaction_take_job(struct proxy_core *self, struct caller *caller);

// The caller's own link to the member that has its watched slot. NULL if there is none to be had.
struct link *watch_link(struct proxy_core *self, struct caller *caller, uint16_t member);
// Answers an EXEC with a null if the node may have lost the watches.
bool watch_abort_if_broken(struct proxy_core *self, struct job *exec);
// After the reply to a WATCH or an EXEC.
void watch_settle(struct proxy_core *self, struct caller *caller);
void watch_end(struct proxy_core *self, struct caller *caller);
