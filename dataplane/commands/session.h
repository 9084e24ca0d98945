// What commands know of a connection.
#pragma once

#include <sys/queue.h>

#include "base/counter.h"
#include "base/transport.h"
#include "commands/command.h"
#include "commands/labels.h"
#include "store/staged_copy.h"

#define SESSION_NONCE_SIZE 16

#define ERROR_MAX_CLIENTS "ERR max number of clients reached"

// Which box of the cluster, if any, is at the other end. Handshakes carry these numbers.
enum peer_kind {
    PEER_NONE,
    PEER_PROXY,      // shared by many clients
    PEER_PROXY_BULK, // for those with long requests or replies
    PEER_REPLICA,
};

static inline bool peer_is_proxy(enum peer_kind kind)
{
    return kind == PEER_PROXY || kind == PEER_PROXY_BULK;
}

// A set of stores, one bit for each core's.
typedef uint64_t store_set;

#define FOR_EACH_STORE(owner, set)                                                               \
    for (store_set rest_ = (set), owner; rest_ != 0 && ((owner) = __builtin_ctzll(rest_), true); \
         rest_ &= rest_ - 1)

// True for no store too.
static inline bool is_one_store(store_set stores)
{
    return (stores & (stores - 1)) == 0;
}

struct transaction {
    struct byte_queue queued;  // for each command: argc, then each length and its bytes
    struct byte_queue watches; // struct watch_record
    store_set stores;          // of both
    uint32_t largest;          // the space that the largest queued command needs
    uint32_t count;
    bool has_failed;       // a command was refused, so EXEC will be
    bool has_lost_watches; // to a change of tenant or primary, so EXEC will find them changed
    bool writes;
    bool is_running;
};

struct session {
    // Used by the session's core, or by the core that runs its batch while that one waits.
    uint8_t protocol;
    bool authenticated;
    bool in_transaction;
    bool may_pause; // a command may stop, to be run again in a later round
    bool closing;   // once the replies so far are sent
    uint8_t peer_kind;
    uint16_t tenant; // changes only under the store of the session's core
    bool is_exempt;  // from its tenant's rate and connection limits
    bool is_datagram;
    uint16_t awaited_tenant; // if not 0, AUTH waits until that one's password check is done
    uint32_t awaited_checks; // its `checks_done` then
    _Atomic bool refusing;   // a proxy's requests, until it resumes; any of its batches may set it
    bool is_challenged;      // to sign `nonce`

    // The session's core writes these at any time, and others read them.
    _Atomic bool killed;          // any core may set this one, and then its core's `has_killed`
    uint32_t listed_idle_seconds; // as `listed_command`; here, it takes no room
    const struct command *_Atomic last_command;
    struct counter active_ms; // Unix time

    uint64_t peer_hash;          // by which insight knows the client
    const struct labels *labels; // see session_labels; changes under the store of its core
    store_set paused_stores;     // those of `copy`, until its command has ended
    struct transaction transaction;
    struct staged_copy copy;
    struct long_reply *long_reply; // NULL unless a read has paused
    uint64_t expected_slots;       // a proxy's digest of the slots that this node is primary for
    uint8_t nonce[SESSION_NONCE_SIZE];

    // Guarded by the store of the session's core.
    LIST_ENTRY(session) peers;
    uint64_t id;
    int64_t created_ms;
    union endpoint peer;
    // As they were when the session's core last inspected it.
    uint32_t queued_commands;
    uint32_t input_bytes;
    uint32_t output_bytes;
    // What CLIENT LIST has read, so that the line that it writes is the one that it measured.
    const struct command *listed_command;
};

static inline const struct labels *session_labels(const struct session *session)
{
    return session->labels != NULL ? session->labels : &no_labels;
}
