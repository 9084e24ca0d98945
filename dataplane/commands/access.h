// Who a session is, and what it may do.
#pragma once

#include "commands/call.h"

// The default user is the operator, who sees every connection and may change the node.
static inline bool call_is_operators(const struct call *call)
{
    return call->session->tenant == TENANT_DEFAULT;
}

static inline const struct tenant *call_tenant(const struct call *call)
{
    return &call->server->tenants.all[call->session->tenant];
}

// Whether the session's tenant may not run commands with these flags.
static inline bool call_is_forbidden(const struct call *call, unsigned flags)
{
    return !call_is_operators(call) &&
           (flags & COMMAND_OPERATOR || (flags & COMMAND_WRITE && call_tenant(call)->is_read_only));
}

// Makes the session that user's. Otherwise it returns false, having replied with an error or paused
// the call until the password has been checked.
bool call_authenticate(struct call *call, struct bytes user, struct bytes password);
