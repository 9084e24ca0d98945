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

// The session's tenant may run no command that has any of these flags.
static inline unsigned session_forbidden_flags(const struct server *server,
                                               const struct session *session)
{
    if (session->tenant == TENANT_DEFAULT)
        return 0;
    return COMMAND_OPERATOR |
           (server->tenants.all[session->tenant].is_read_only ? COMMAND_WRITE : 0);
}

static inline bool call_is_forbidden(const struct call *call, unsigned flags)
{
    return (flags & session_forbidden_flags(call->server, call->session)) != 0;
}

// Makes the session that user's. Otherwise it returns false, having replied with an error or paused
// the call until the password has been checked.
bool call_authenticate(struct call *call, struct bytes user, struct bytes password);
