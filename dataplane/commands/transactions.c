#include "commands/access.h"
#include "commands/execute.h"
#include "commands/families.h"
#include "commands/queueing.h"

static void run_multi(struct call *call)
{
    if (call->session->in_transaction) {
        call_fail(call, "ERR MULTI calls can not be nested");
        return;
    }
    call->session->in_transaction = true;
    reply_ok(&call->reply);
}

static void run_queued(struct call *call)
{
    struct session *session = call->session;
    struct byte_queue *out = call->reply.queue;
    reply_array(&call->reply, session->transaction.count);
    reply_commit(&call->reply);
    session->in_transaction = false;
    bool may_pause = session->may_pause;
    session->may_pause = false;
    session->transaction.is_running = true;

    const struct journal *journal = call->server->journal;
    if (journal != NULL)
        journal->open_group(call);
    struct call inner = *call;
    while (session->transaction.count > 0) {
        struct parsed_request request = transaction_take(&session->transaction, call->exec_space);
        struct route route;
        route_request(call->server, request.argv, request.argc, &route);
        call_prepare(&inner, &route, request.argv, request.argc, request.length);
        if (!call_run(&inner, out))
            call_fail_buffers(&inner, out);
    }
    if (journal != NULL)
        journal->close_group(call);
    session->may_pause = may_pause;
    reply_open(&call->reply, out, session->protocol);
}

static void run_exec(struct call *call)
{
    struct session *session = call->session;
    if (!session->in_transaction) {
        call_fail(call, "ERR EXEC without MULTI");
        return;
    }
    if (session->transaction.has_failed)
        call_fail(call, "EXECABORT Transaction discarded because of previous errors.");
    else if (session->transaction.writes && call_is_forbidden(call, COMMAND_WRITE))
        call_fail(call, "EXECABORT Transaction discarded because the user is now read-only.");
    else if (transaction_saw_change(call->server, &session->transaction))
        reply_null_array(&call->reply);
    else
        run_queued(call);
    transaction_reset(call->server, session);
}

static void run_discard(struct call *call)
{
    if (!call->session->in_transaction) {
        call_fail(call, "ERR DISCARD without MULTI");
        return;
    }
    transaction_reset(call->server, call->session);
    reply_ok(&call->reply);
}

static void run_watch(struct call *call)
{
    if (call->session->in_transaction)
        call_fail(call, "ERR WATCH inside MULTI is not allowed");
    else if (transaction_watch(call))
        reply_ok(&call->reply);
}

static void run_unwatch(struct call *call)
{
    transaction_unwatch(call->server, &call->session->transaction);
    reply_ok(&call->reply);
}

#define CONTROL (COMMAND_SESSION | COMMAND_UNQUEUED)

static const struct command rows[] = {
    {"multi", run_multi, 1, CONTROL | COMMAND_FAST, NO_KEYS, .syntax = "",
     .summary = "Starts a transaction: the commands that follow are queued."},
    {"exec", run_exec, 1, CONTROL | COMMAND_EXEC, NO_KEYS, .syntax = "",
     .summary = "Runs the queued commands as one step, unless a watched key has changed."},
    {"discard", run_discard, 1, CONTROL | COMMAND_FAST, NO_KEYS, .syntax = "",
     .summary = "Drops the queued commands and the watches."},
    {"watch", run_watch, -2, CONTROL | COMMAND_FAST, ALL_KEYS, .syntax = "key [key ...]",
     .summary = "Makes the next EXEC fail if any of these keys changes first."},
    {"unwatch", run_unwatch, 1, COMMAND_SESSION | COMMAND_FAST, NO_KEYS, .syntax = "",
     .summary = "Drops the watches."},
};

const struct command_family transaction_commands =
    COMMAND_FAMILY("Transactions", "transactions", rows);
