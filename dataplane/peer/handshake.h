// How two boxes prove the cluster secret to each other without sending it.
//
//   caller: PEER OPEN opening             a nonce, signed, so that strangers hear nothing
//   node:   challenge                     its own nonce and its incarnation, signed with both
//   caller: PEER JOIN purpose signature   signed with the node's nonce
//   node:   +OK
//
// Each message is one bulk string with the layout below, and numbers are little-endian.
#pragma once

#include "api/tenant.h"
#include "commands/session.h"
#include "peer/membership.h"

#define HANDSHAKE_VERSION 1

struct nonce {
    uint8_t bytes[SESSION_NONCE_SIZE];
};

struct signature {
    uint8_t bytes[crypto_auth_BYTES];
};

struct opening {
    struct nonce nonce;
    struct signature signature;
};

struct challenge {
    struct nonce nonce;
    uint64_t incarnation;
    struct signature signature;
};

// What a link is for.
struct purpose {
    uint8_t version;
    uint8_t kind;         // enum peer_kind
    uint8_t protocol;     // a proxy's: the RESP version of the replies
    uint8_t unused;       // zero
    uint32_t channel;     // a node's: which of its streams this is
    uint64_t incarnation; // the caller's
    uint64_t tenant_generation;
    char tenant[TENANT_MAX_NAME + 1]; // a proxy's
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(struct purpose) == 88 &&
                   sizeof(struct challenge) == 56,
               "these are sent as they lie in memory");

struct signature opening_sign(const struct membership *membership, const struct nonce *callers);
struct signature challenge_sign(const struct membership *membership, const struct nonce *callers,
                                const struct challenge *challenge);
struct signature purpose_sign(const struct membership *membership, const struct nonce *nodes,
                              const struct purpose *purpose);

static inline bool signatures_match(struct signature a, struct signature b)
{
    return sodium_memcmp(a.bytes, b.bytes, sizeof(a.bytes)) == 0;
}

#define BYTES_OF(value) ((struct bytes){(const char *)&(value), sizeof(value)})

// Copies `bytes` into a message, if they have its size.
static inline bool message_read(void *message, size_t size, struct bytes bytes)
{
    if (bytes.length != size)
        return false;
    memcpy(message, bytes.data, size);
    return true;
}
