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
