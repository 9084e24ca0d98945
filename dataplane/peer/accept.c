#include "peer/accept.h"

#include "commands/queueing.h"
#include "engine/client.h"
#include "engine/handover.h"
#include "peer/words.h"

static enum peer_outcome answer(struct core *core, struct client *client, struct bytes reply)
{
    client_append(core, client, &client->stream->out, reply);
    return PEER_ANSWERED;
}

static enum peer_outcome run_open(const struct membership *membership, struct core *core,
                                  struct client *client, struct bytes argument)
{
    struct opening opening;
    if (!message_read(&opening, sizeof(opening), argument) ||
        !signatures_match(opening.signature, opening_sign(membership, &opening.nonce)))
        return PEER_IGNORED;
    struct challenge challenge = {.incarnation = membership->incarnation};
    randombytes_buf(&challenge.nonce, sizeof(challenge.nonce));
    challenge.signature = challenge_sign(membership, &opening.nonce, &challenge);
    memcpy(client->session.nonce, &challenge.nonce, sizeof(challenge.nonce));
    client->session.is_challenged = true;

    char header[REPLY_NUMBER_ROOM];
    answer(core, client,
           (struct bytes){header, reply_put_number(header, '$', sizeof(challenge)) - header});
    answer(core, client, BYTES_OF(challenge));
    return answer(core, client, BYTES("\r\n"));
}

static bool is_understood(const struct purpose *purpose)
{
    if (purpose->version != HANDSHAKE_VERSION || purpose->tenant[TENANT_MAX_NAME] != '\0')
        return false;
    return purpose->kind == PEER_REPLICA ||
           (peer_is_proxy(purpose->kind) && (purpose->protocol == 2 || purpose->protocol == 3));
}

// A tenant that was removed and added again is another one, which this node may not know yet.
static bool enter_tenant(struct core *core, struct session *session, const struct purpose *purpose)
{
    const struct tenant_table *tenants = &core->server->tenants;
    unsigned number = TENANT_DEFAULT;
    stores_hold(core, core_home(core) | session->transaction.stores);
    transaction_reset(core->server, session);
    // As when the default user has just been shut out. It would close with requests on it.
    if (session->killed)
        return false;
    if (peer_is_proxy(purpose->kind)) {
        number = tenant_find(tenants, bytes_of_text(purpose->tenant));
        if (number == TENANT_NONE ||
            tenants->all[number].spec.generation != purpose->tenant_generation)
            return false;
    }
    return session_enter_tenant(core->server, session, number, true);
}

static enum peer_outcome run_join(const struct membership *membership, struct core *core,
                                  struct client *client, const struct bytes *argv,
                                  struct purpose *purpose)
{
    struct session *session = &client->session;
    struct nonce nonce;
    struct signature proof;
    memcpy(&nonce, session->nonce, sizeof(nonce));
    session->is_challenged = false;
    if (!message_read(purpose, sizeof(*purpose), argv[2]) ||
        !message_read(&proof, sizeof(proof), argv[3]) ||
        !signatures_match(proof, purpose_sign(membership, &nonce, purpose)))
        return PEER_IGNORED;
    if (!is_understood(purpose) || !enter_tenant(core, session, purpose))
        return answer(core, client, BYTES("-" PEER_NOT_HERE "\r\n"));
    session->peer_kind = purpose->kind;
    if (peer_is_proxy(purpose->kind))
        session->protocol = purpose->protocol;
    answer(core, client, BYTES("+OK\r\n"));
    return PEER_JOINED;
}

static enum peer_outcome run_resume(struct core *core, struct client *client)
{
    struct session *session = &client->session;
    stores_hold(core, core_home(core) | session->transaction.stores);
    transaction_reset(core->server, session);
    session->refusing = false;
    return answer(core, client, BYTES("+OK\r\n"));
}

enum peer_outcome peer_accept(const struct membership *membership, struct core *core,
                              struct client *client, const struct request *request,
                              struct purpose *purpose)
{
    struct session *session = &client->session;
    const struct bytes *argv = request->argv;
    if (request->argc < 2 || !bytes_equal(argv[0], BYTES(PEER_COMMAND)) ||
        client == &core->datagram_client)
        return PEER_IGNORED;
    if (peer_is_proxy(session->peer_kind)) {
        if (request->argc == 2 && bytes_equal(argv[1], BYTES(PEER_RESUME)))
            return run_resume(core, client);
        if (request->argc == 3 && bytes_equal(argv[1], BYTES(PEER_EXPECT)) &&
            message_read(&session->expected_slots, sizeof(session->expected_slots), argv[2]))
            return answer(core, client, BYTES("+OK\r\n"));
    } else if (request->argc == 3 && bytes_equal(argv[1], BYTES(PEER_OPEN))) {
        return run_open(membership, core, client, argv[2]);
    } else if (request->argc == 4 && session->is_challenged &&
               bytes_equal(argv[1], BYTES(PEER_JOIN))) {
        return run_join(membership, core, client, argv, purpose);
    }
    return PEER_IGNORED;
}
