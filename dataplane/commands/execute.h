// Runs requests: the checks that come before any command, and the retries that find it memory.
#pragma once

#include "commands/call.h"

// `argc` is not 0. The stores of a session's own, and of its transaction, are not included.
void route_request(const struct server *server, const struct bytes *argv, size_t argc,
                   struct route *route);

static inline void call_prepare(struct call *call, const struct route *route,
                                const struct bytes *argv, size_t argc, size_t request_length)
{
    call->command = route->command;
    call->argv = argv;
    call->argc = argc;
    call->request_length = request_length;
    call->route = route;
}

// A request with keys needs no more checks if both of these hold for it.
static inline bool session_runs_at_once(const struct session *session)
{
    return session->authenticated && !session->in_transaction;
}

static inline bool request_is_harmless(const struct command *command, size_t length,
                                       unsigned forbidden_flags)
{
    return length <= ENTRY_MAX_KEY && !(command->flags & forbidden_flags);
}

// Checks and runs a request whose stores are held, and appends its reply to `out`. Returns false,
// with nothing done, if the reply needs call->wanted_buffer_bytes and they cannot be had from here,
// or if call->is_paused.
bool call_execute(struct call *call, struct byte_queue *out);
// The same, for a command that has been checked.
bool call_run(struct call *call, struct byte_queue *out);
// Runs a write that came from another node, whose reply is short. It is neither counted nor
// recorded. False if it failed, and so changed nothing.
bool call_apply(struct call *call, struct byte_queue *out);
// The error for a call whose buffers cannot be had at all.
void call_fail_buffers(struct call *call, struct byte_queue *out);
