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
static inline bool session_is_forbidden(const struct server *server, const struct session *session,
                                        unsigned flags)
{
    return session->tenant != TENANT_DEFAULT &&
           (flags & COMMAND_OPERATOR ||
            (flags & COMMAND_WRITE && server->tenants.all[session->tenant].is_read_only));
}

static inline bool call_is_forbidden(const struct call *call, unsigned flags)
{
    return session_is_forbidden(call->server, call->session, flags);
}

// Makes the session that user's. Otherwise it returns false, having replied with an error or paused
// the call until the password has been checked.
bool call_authenticate(struct call *call, struct bytes user, struct bytes password);
