#include "commands/access.h"

#include "commands/queueing.h"

#define ERROR_WRONG_PASSWORD "WRONGPASS invalid username-password pair or user is disabled."

// Compares digests, so that the time taken does not tell how much of a guess was right.
static bool is_default_password(const struct server *server, struct bytes guess)
{
    struct bytes password = bytes_of_text(server->settings->password);
    if (password.length == 0)
        return server->tenants.is_default_open;
    uint8_t expected[crypto_generichash_BYTES];
    uint8_t given[crypto_generichash_BYTES];
    crypto_generichash(expected, sizeof(expected), (const uint8_t *)password.data, password.length,
                       NULL, 0);
    crypto_generichash(given, sizeof(given), (const uint8_t *)guess.data,
                       MIN(guess.length, SETTINGS_MAX_PASSWORD + 1), NULL, 0);
    return sodium_memcmp(expected, given, sizeof(given)) == 0;
}

static enum verdict judge(const struct call *call, unsigned tenant, struct bytes password)
{
    struct server *server = call->server;
    if (tenant == TENANT_NONE)
        return PASSWORD_WRONG;
    if (tenant == TENANT_DEFAULT)
        return is_default_password(server, password) ? PASSWORD_RIGHT : PASSWORD_WRONG;
    call->session->awaited_checks = server->passwords.of[tenant].checks_done;
    return password_judge(server, tenant, password);
}

static bool await_check(struct call *call, unsigned tenant)
{
    if (!call->session->may_pause)
        return call_fail(call, "TRYAGAIN the password is being checked");
    call->session->awaited_tenant = tenant;
    return call_pause(call);
}

bool call_authenticate(struct call *call, struct bytes user, struct bytes password)
{
    struct server *server = call->server;
    struct session *session = call->session;
    // The queued commands were checked as one user's, and a proxy has chosen their link by it.
    if (session->transaction.is_running &&
        !bytes_equal(user, bytes_of_text(call_tenant(call)->spec.name)) &&
        server->tenants.count > 0)
        return call_fail(call, "ERR AUTH as another user is not allowed inside MULTI");

    unsigned tenant = tenant_find(&server->tenants, user);
    enum verdict verdict = judge(call, tenant, password);
    if (verdict == PASSWORD_UNDECIDED)
        return await_check(call, tenant);
    if (verdict == PASSWORD_WRONG) {
        if (tenant != TENANT_NONE)
            server->tenants.all[tenant].refused_logins++;
        return call_fail(call, ERROR_WRONG_PASSWORD);
    }
    bool is_another = tenant != session->tenant;
    if (!session_enter_tenant(server, session, tenant, session->is_datagram))
        return call_fail(call, ERROR_MAX_CLIENTS " for this user");
    if (is_another && session->transaction.watches.length > 0) {
        transaction_unwatch(server, &session->transaction);
        session->transaction.has_lost_watches = true;
    }
    return true;
}
