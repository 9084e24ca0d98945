// A proxy core's state. Cores share nothing but the map.
//
//   client -> admit -> job -> dispatch -> link -> node
//                       └ split -> parts      ┘
//   client <- deliver, in order <- merge <- reply
//
// A client's `kept` queue holds its requests, for retries, and the replies that come out of turn.
// All that a job needs was added after its request, so the queue is dropped up to the oldest job's.
#pragma once

#include "base/clock.h"
#include "commands/timelines.h"
#include "engine/core.h"
#include "peer/dial.h"
#include "proxy/span.h"

#define SLOT_MANY UINT16_MAX
// A command with more keys is cut into blocks, and each block by node.
#define SPLIT_BLOCK_KEYS 4096
#define LINK_BUCKETS 1024

// How a command is routed, and how its parts' replies become one.
enum form {
    FORM_SLOT, // its keys share a slot
    FORM_WATCH,
    FORM_WATCHED_EXEC,
    // Split by key.
    FORM_COUNT,
    FORM_MGET,
    FORM_MSET,
    FORM_LMERGE,
    // Sent to every primary.
    FORM_DBSIZE,
    FORM_FLUSH,
    FORM_KEYS,
    FORM_SCAN,
    FORM_RANDOMKEY,
    // They run on the proxy, but for an EXEC with keys.
    FORM_EXEC,
    FORM_UNWATCH,
    FORM_HARMLESS, // may run on a node's link, inside a transaction
    FORM_LOCAL,
};

static inline bool form_splits(enum form form)
{
    return form >= FORM_COUNT && form <= FORM_LMERGE;
}

static inline bool form_covers_cluster(enum form form)
{
    return form >= FORM_DBSIZE && form <= FORM_RANDOMKEY;
}

enum job_state {
    JOB_WAITING, // to be sent, or sent again
    JOB_SENT,
    JOB_SPLIT, // some parts are not done
    JOB_DONE,  // it has a reply, or else all its parts are done
};

enum job_outcome {
    JOB_ANSWERED,
    JOB_NOT_RUN,
    JOB_UNCERTAIN,
};

// A client's request, or a part of one.
struct job {
    _Alignas(CACHE_LINE) struct job *next; // of its caller, or of its parent
    struct job *next_sent;
    struct caller *caller; // NULL once the client has gone
    struct job *parent;
    uint64_t since_ns;
    uint64_t kept_at;  // where its bytes start, counted from the first that the client ever kept
    uint32_t preamble; // replies that come before its own
    uint16_t slot;
    uint16_t member; // with SLOT_MANY; valid under `layout`
    uint8_t state;
    uint8_t form;
    uint8_t outcome;
    bool writes;
    bool is_error;       // its reply; set only for insight
    bool has_partly_run; // before it was split anew
    bool was_refused;    // for a reason of its own, when it was last sent

    uint64_t ticket;     // insight's
    struct span request; // of a job that was split at once, it may be just the first part's
    struct span reply;
    struct job *parts;
    uint32_t parts_left;
    uint32_t layout;
    uint32_t count;    // of the elements wanted: MGET's keys, or LMERGE's count
    struct span order; // on the first part of an MGET's block: each key's part, as a job's number
};

// Requests may share a link if they agree in these.
struct lane {
    uint64_t tenant_generation;
    uint16_t tenant;
    uint8_t protocol;
    uint8_t use; // enum lane_use
};

enum lane_use {
    LANE_SHARED,
    LANE_BULK,
    LANE_PRIVATE,
};

enum link_state {
    LINK_FREE,
    LINK_DOWN,
    LINK_DIALING,
    LINK_OPEN,
    LINK_REFUSED, // resumes once all that was sent has been answered
};

struct link {
    struct link *next; // in its bucket, or among the free
    struct lane lane;
    uint16_t member; // MEMBER_NONE once the map has dropped it
    uint8_t state;
    bool is_borrowed; // by one client, and so in no bucket
    bool has_unsent;
    struct stream *stream;
    struct job *first; // of those sent
    struct job *last;
    uint32_t count;
    struct link *next_unsent;
    uint64_t active_ns; // when it was last heard, or began to wait or to dial

    // The reply that is coming.
    uint32_t ignored; // replies to PEER RESUME, which come first
    uint32_t preamble_seen;
    bool saw_not_here;
    bool is_overflowing; // there was no room for it
    struct byte_queue partial;
    struct reply_reader reader;

    uint32_t resets; // times that the node has lost this link's watches
    // Whether jobs for this link were passed over in the pass with this number.
    uint64_t stuck_pass;
    uint64_t all_stuck_pass;
    const char *trouble; // completes "the node ..."
    struct proxy_core *self;
    struct stream_handler handler;
    struct cluster_member node;
    struct dial dial;
};

struct watch {
    struct link *link;
    uint64_t epoch;  // the slot's, when the first key was watched
    uint32_t resets; // the link's
    uint16_t slot;
    bool is_active;
    bool is_pending;   // the node has not taken the last WATCH
    bool is_confirmed; // the node has taken a WATCH
    bool is_broken;
    bool is_ending; // its EXEC is under way
};

// What has been queued since MULTI.
struct queued {
    size_t size; // as requests, at most
    uint16_t slot;
    bool has_keys;
    bool crosses_slots;
    bool writes;
    const struct command *local; // one that must run on the proxy
};

// The proxy's side of a client.
struct caller {
    struct client *client;
    struct job *first;
    struct job *last;
    uint32_t count;     // of its requests that have not been answered
    uint32_t in_flight; // jobs on links
    uint32_t waiting;
    uint32_t layout;     // under which those in flight were sent
    uint32_t reply_size; // of late
    uint32_t resume_at;  // the `count` at which a held client goes on
    struct lane lane;
    uint64_t dropped;  // bytes of `kept`
    bool is_exclusive; // nothing may join its one request
    bool is_touched;
    bool is_listed; // among the core's `retrying`
    bool has_replies;
    TAILQ_ENTRY(caller) touched;

    TAILQ_ENTRY(caller) retrying;
    uint64_t retry_ns;
    uint64_t stalled_ns; // since when its retries have got nowhere; 0 if they have not
    uint64_t excused_ns; // until when its jobs waited for the client itself
    uint64_t blocked_ns; // since when they have waited for those in flight; 0 if they have not
    uint64_t failure;    // the link failure that `written_slots` is about
    uint64_t written_slots;
    struct watch watch;
    struct queued queued;
};

TAILQ_HEAD(caller_queue, caller);

struct form_row {
    const struct command *command;
    enum form form;
};

#define FORM_ROWS 32

// The keys of a block that go to one node.
struct group {
    struct job *job;
    uint16_t member;
    uint16_t slot;
    uint16_t first;
    uint16_t last;
    uint16_t count;
};

struct proxy_core {
    struct core_role role;
    const struct membership *membership;
    const struct cluster_map *map; // NULL before the first
    uint32_t layout;               // changes whenever `primaries` or their members do
    uint64_t random;
    uint64_t last_stamp; // numbers passes and link failures

    struct caller *callers; // one for each of the core's clients
    struct caller_queue touched;
    struct caller_queue retrying;
    uint64_t next_retry_ns;
    bool link_is_back; // so waiting jobs may go at once

    struct job *jobs;
    struct job *free_jobs;
    size_t job_capacity;
    size_t jobs_left;

    void (*receive)(struct proxy_core *self, struct link *link, struct bytes bytes);
    struct link *links;
    struct link *free_links;
    struct link *unsent_links;
    size_t link_capacity;
    size_t links_ever_used;
    uint64_t next_sweep_ns;
    struct link *buckets[LINK_BUCKETS];

    struct form_row forms[FORM_ROWS]; // ends with a NULL command
    uint16_t primaries[SLOT_COUNT];
    uint64_t digests[CLUSTER_MAX_MEMBERS];      // of each member's slots; 0 if it has none
    uint16_t group_of[CLUSTER_MAX_MEMBERS + 1]; // 0 between splits, else a group's index plus 1
    uint64_t stuck_slots[SLOT_COUNT / 64];
    union {
        struct {
            struct group groups[SPLIT_BLOCK_KEYS];
            uint16_t next_key[SPLIT_BLOCK_KEYS];
            uint32_t order[SPLIT_BLOCK_KEYS];
        };
        int64_t ids[2][LMERGE_MAX_COUNT + 1];
        char key[ENTRY_MAX_KEY];
    };
};

static inline struct caller *caller_of(const struct proxy_core *self, const struct client *client)
{
    return &self->callers[client->number];
}

// Has the caller looked at before the next flush.
static inline void caller_touch(struct proxy_core *self, struct caller *caller)
{
    if (!caller->is_touched)
        TAILQ_INSERT_TAIL(&self->touched, caller, touched);
    caller->is_touched = true;
}

static inline uint64_t proxy_timeout_ns(const struct proxy_core *self)
{
    return self->role.core->server->settings->proxy_timeout * NS_PER_MS;
}

// The least time that a node gets for a request, however late it is sent.
static inline uint64_t proxy_grace_ns(const struct proxy_core *self)
{
    return proxy_timeout_ns(self) / 4;
}

#define PROXY_COUNT(self, name, amount) \
    counter_add(&(self)->role.core->shared->statistics.name, amount)
