// The commands and watches that a session has put by for EXEC.
#pragma once

#include "commands/call.h"

static inline size_t transaction_bytes(const struct transaction *transaction)
{
    return transaction->queued.length + transaction->watches.length;
}

// Queues the call's command, and replies.
void transaction_queue(struct call *call);
// Follows any refused request. Inside MULTI, EXEC will now be refused, so no command is kept.
void transaction_fail(struct session *session);
// Takes the next queued command, and puts its arguments in `space`.
struct parsed_request transaction_take(struct transaction *transaction, struct request_space space);
// Writes all the queued commands as requests.
void transaction_write(const struct transaction *transaction, struct reply *writer);

// Watches the call's keys. False if the call has to return, having replied or been refused memory.
bool transaction_watch(struct call *call);

// The rest need the transaction's stores to be held.
bool transaction_saw_change(const struct server *server, const struct transaction *transaction);
void transaction_unwatch(const struct server *server, struct transaction *transaction);
// Leaves MULTI, and drops the queue and the watches.
void transaction_reset(const struct server *server, struct session *session);
