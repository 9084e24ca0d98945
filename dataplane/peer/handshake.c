#include "peer/handshake.h"

// The label keeps one step's signature from serving in another.
static struct signature sign(const struct membership *membership, char label,
                             const struct nonce *nonce, struct bytes rest)
{
    uint8_t message[1 + sizeof(*nonce) + sizeof(struct purpose)] = {label};
    memcpy(message + 1, nonce, sizeof(*nonce));
    memcpy(message + 1 + sizeof(*nonce), rest.data, rest.length);
    struct signature signature;
    crypto_auth(signature.bytes, message, 1 + sizeof(*nonce) + rest.length, membership->key);
    return signature;
}

struct signature opening_sign(const struct membership *membership, const struct nonce *callers)
{
    return sign(membership, 'O', callers, BYTES(""));
}

struct signature challenge_sign(const struct membership *membership, const struct nonce *callers,
                                const struct challenge *challenge)
{
    return sign(membership, 'C', callers,
                (struct bytes){(const char *)challenge, offsetof(struct challenge, signature)});
}

struct signature purpose_sign(const struct membership *membership, const struct nonce *nodes,
                              const struct purpose *purpose)
{
    return sign(membership, 'J', nodes, BYTES_OF(*purpose));
}
