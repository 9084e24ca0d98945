// What commands know of a connection.
#pragma once

#include <sys/queue.h>

#include "base/counter.h"
#include "base/transport.h"
#include "commands/command.h"
#include "store/staged_copy.h"

#define SESSION_MAX_NAME 127
#define SESSION_MAX_LIBRARY 63
#define SESSION_MAX_LIBRARY_VERSION 31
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
    size_t largest;            // the space that the largest queued command needs
    uint32_t count;
    bool has_failed;       // a command was refused, so EXEC will be
    bool has_lost_watches; // to a change of tenant or primary, so EXEC will find them changed
    bool writes;
    bool is_running;
};

// What CLIENT LIST has read of a session, so that the line that it writes is the one it measured.
struct session_sample {
    const struct command *command;
    uint32_t idle_seconds;
    uint32_t queued_commands;
    uint64_t input_bytes;
    uint64_t output_bytes;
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
    uint64_t peer_hash;      // by which insight knows the client

    // The session's core writes these at any time, and others read them.
    _Atomic bool killed; // any core may set this one, and then its core's `has_killed`
    const struct command *_Atomic last_command;
    struct counter active_ms; // Unix time

    store_set paused_stores; // those of `copy`, until its command has ended
    struct transaction transaction;
    struct staged_copy copy;
    uint64_t expected_slots; // a proxy's digest of the slots that this node is primary for
    bool is_challenged;      // to sign `nonce`
    uint8_t nonce[SESSION_NONCE_SIZE];

    // Guarded by the store of the session's core.
    LIST_ENTRY(session) peers;
    uint64_t id;
    int64_t created_ms;
    union endpoint local;
    union endpoint peer;
    struct session_sample sample;
    char name[SESSION_MAX_NAME + 1];
    char library[SESSION_MAX_LIBRARY + 1];
    char library_version[SESSION_MAX_LIBRARY_VERSION + 1];

    // As they were when the session's core last inspected it.
    struct counter queued_commands;
    struct counter input_bytes;
    struct counter output_bytes;
};
