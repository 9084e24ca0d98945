#include "commands/connection.h"

#include "commands/access.h"
#include "commands/families.h"
#include "commands/queueing.h"
#include "commands/text.h"

static bool change_label(struct call *call, size_t offset, size_t limit, struct bytes text)
{
    struct labels wanted = *session_labels(call->session);
    memset(mempcpy((char *)&wanted + offset, text.data, text.length), 0, limit - text.length);
    return labels_change(&call->core->labels, &call->session->labels, &wanted);
}

bool call_set_label(struct call *call, size_t offset, size_t limit, const char *what,
                    struct bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < '!' || text.data[i] > '~') {
            reply_error(&call->reply,
                        "ERR %s cannot contain spaces, newlines or special characters.", what);
            return false;
        }
    }
    if (text.length > limit) {
        reply_error(&call->reply, "ERR %s cannot be longer than %zu bytes.", what, limit);
        return false;
    }
    return change_label(call, offset, limit, text) || call_fail(call, ERROR_NO_MEMORY);
}

static void run_ping(struct call *call)
{
    if (call->argc == 1)
        reply_raw(&call->reply, BYTES("+PONG\r\n"));
    else if (call->argc == 2)
        reply_bulk(&call->reply, call->argv[1]);
    else
        call_fail_arity(call);
}

static void run_echo(struct call *call)
{
    reply_bulk(&call->reply, call->argv[1]);
}

static void run_quit(struct call *call)
{
    call->session->closing = true;
    reply_ok(&call->reply);
}

static void run_reset(struct call *call)
{
    struct session *session = call->session;
    transaction_reset(call->server, session);
    session->protocol = 2;
    session_leave_tenant(call->server, session);
    session->authenticated = call->server->tenants.is_default_open;
    if (!change_label(call, offsetof(struct labels, name), SESSION_MAX_NAME, BYTES("")))
        labels_drop(&call->core->labels, &session->labels);
    reply_status(&call->reply, "RESET");
}

static void run_auth(struct call *call)
{
    if (call->argc > 3)
        call_fail(call, ERROR_SYNTAX);
    else if (call->argc == 2 && call->server->tenants.is_default_open)
        call_fail(call, "ERR AUTH <password> called without any password configured for the "
                        "default user. Are you sure your configuration is correct?");
    else if (call_authenticate(call, call->argc == 3 ? call->argv[1] : BYTES("default"),
                               call->argv[call->argc - 1]))
        reply_ok(&call->reply);
}

// Each option takes effect as it is read, as in Redis. Doing that twice is harmless.
static bool apply_greeting(struct call *call, int64_t *protocol)
{
    const struct bytes *argv = call->argv;
    if (call->argc > 1 && !decimal_parse(argv[1], protocol))
        return call_fail(call, "ERR Protocol version is not an integer or out of range");
    if (*protocol != 2 && *protocol != 3)
        return call_fail(call, "NOPROTO unsupported protocol version");
    for (size_t at = 2; at < call->argc; at++) {
        if (bytes_are_word(argv[at], "auth") && at + 2 < call->argc) {
            if (!call_authenticate(call, argv[at + 1], argv[at + 2]))
                return false;
            at += 2;
        } else if (bytes_are_word(argv[at], "setname") && at + 1 < call->argc) {
            if (!call_set_name(call, argv[++at]))
                return false;
        } else {
            reply_error(&call->reply, "ERR Syntax error in HELLO option '%.*s'",
                        quoted_size(argv[at]), argv[at].data);
            return false;
        }
    }
    return call->session->authenticated ||
           call_fail(call, "NOAUTH HELLO must be called with the client already authenticated, "
                           "otherwise the HELLO AUTH <user> <pass> option can be used to "
                           "authenticate the client and select the RESP protocol version at the "
                           "same time");
}

static void reply_greeting(struct reply *reply, const struct session *session)
{
    reply_map(reply, 7);
    reply_text(reply, "server");
    reply_text(reply, "redis");
    reply_text(reply, "version");
    reply_text(reply, REDIS_VERSION);
    reply_text(reply, "proto");
    reply_integer(reply, reply->protocol);
    reply_text(reply, "id");
    reply_integer(reply, (int64_t)session->id);
    reply_text(reply, "mode");
    reply_text(reply, "standalone");
    reply_text(reply, "role");
    reply_text(reply, "master");
    reply_text(reply, "modules");
    reply_array(reply, 0);
}

static void run_hello(struct call *call)
{
    int64_t protocol = call->session->protocol;
    if (!apply_greeting(call, &protocol))
        return;
    call->reply.protocol = (int)protocol;
    reply_greeting(&call->reply, call->session);
    if (call_reply_fits(call))
        call->session->protocol = protocol;
}

static void run_select(struct call *call)
{
    int64_t database;
    if (!call_integer_within(call, 1, INT32_MIN, INT32_MAX, NULL, &database))
        return;
    if (database == 0)
        reply_ok(&call->reply);
    else
        call_fail(call, "ERR DB index is out of range");
}

#define OPEN_TO_ALL (COMMAND_SESSION | COMMAND_NO_AUTH | COMMAND_FAST)

static const struct command rows[] = {
    {"ping", run_ping, -1, COMMAND_FAST, .syntax = "[message]",
     .summary = "Returns PONG, or the message."},
    {"echo", run_echo, 2, COMMAND_FAST, .syntax = "message", .summary = "Returns the message."},
    {"hello", run_hello, -1, OPEN_TO_ALL | COMMAND_SECRET,
     .syntax = "[protocol [AUTH user password] [SETNAME name]]",
     .summary = "Chooses RESP2 or RESP3, and describes the server."},
    {"auth", run_auth, -2, OPEN_TO_ALL | COMMAND_SECRET, .syntax = "[user] password",
     .summary = "Authenticates the connection as a tenant, or as 'default'."},
    {"select", run_select, 2, COMMAND_FAST, .syntax = "index",
     .summary = "Accepts 0, which is the only database."},
    {"reset", run_reset, 1, OPEN_TO_ALL | COMMAND_UNQUEUED, .syntax = "",
     .summary = "Returns the connection to the state in which it opened."},
    {"quit", run_quit, -1, OPEN_TO_ALL | COMMAND_UNQUEUED, .syntax = "",
     .summary = "Closes the connection once its replies are sent."},
};

const struct command_family connection_commands = COMMAND_FAMILY("Connection", "connection", rows);
