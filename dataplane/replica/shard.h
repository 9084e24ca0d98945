// The state of replication. Each core has a shard: the slots of its store, the feeds that carry
// their logs to followers, and the intakes and held replies of its own connections.
//
//   admission -> command -> recording -> feed ...TCP... intake -> following -> store
//       '-> holding <----- acknowledgements --'
//
// Locks are taken in the order: the table of channels, a channel, the staging area, stores.
#pragma once

#include <sys/param.h>

#include "api/slot_set.h"
#include "base/clock.h"
#include "peer/dial.h"
#include "replica/effects.h"
#include "replica/frame.h"

#define LEASE_NS (500 * NS_PER_MS)
// Leases are renewed, and timeouts noticed, this often.
#define SHARD_TICK_NS (100 * NS_PER_MS)
// Writes wait while a log that they would go to holds this much.
#define LOG_LIMIT ((size_t)1 << 20)

#define SHARD_MAX_FEEDS CLUSTER_MAX_PEERS
#define SHARD_MAX_TAILS CLUSTER_MAX_PEERS
#define SLOT_MAX_FOLLOWERS (CLUSTER_MAX_COPIES + 2)
#define REPLICA_MAX_CHANNELS (CLUSTER_MAX_PEERS * SETTINGS_MAX_CORES)
#define FEED_MAX_BATCHES 16
#define NEVER UINT64_MAX

// Feeds of a shard, one bit each.
typedef uint64_t feed_set;
#define FOR_EACH_FEED(index, set)                                                                  \
    for (feed_set feeds_ = (set), index; feeds_ != 0 && ((index) = __builtin_ctzll(feeds_), true); \
         feeds_ &= feeds_ - 1)
_Static_assert(SHARD_MAX_FEEDS <= 64 && SHARD_MAX_TAILS <= 64, "a set has a bit for each");

// Names a slot's contents: copies with one version have had the same writes. Zero is empty.
struct version {
    uint64_t reign; // that made the last write
    uint64_t position;
};

enum slot_phase {
    PHASE_FOLLOWING,  // a primary, or nobody
    PHASE_SUCCEEDING, // the same, while it asks that primary to yield
    PHASE_LEADING,
    PHASE_YIELDING, // takes no more requests, and waits for its writes to be acknowledged
};

enum slot_contents {
    CONTENTS_WHOLE,
    CONTENTS_PARTIAL,   // a copy has begun, and not ended
    CONTENTS_CONDEMNED, // to be dropped as soon as the store can
};

// How a follower stands with its primary. Both sides keep it, and the primary learns it late.
enum standing {
    STANDING_UNCLAIMED,
    STANDING_CLAIMED, // only at the primary, until the verdict
    STANDING_DIFFERS,
    STANDING_COPYING,
    STANDING_LEVEL,
};

// A replica that differs is given the primary's tail, and a copy only if that does not do.
enum levelling {
    LEVELLING_UNTRIED,
    LEVELLING_DUE, // with the next claim
    LEVELLING_TRIED,
};

struct follower {
    uint8_t feed;
    uint8_t standing;
    uint8_t levelling;
    bool holds_data;
    bool is_awaited; // a replica, or a learner that has been level
    bool is_witness;
    bool has_caught_up; // it has said that it is level, having applied up to `level_end`
    uint64_t claim_end; // in the log
    uint64_t level_end; // the same
    uint64_t lease_until_ns;
};

// Guarded by the slot's store. The first cache line is all that a request reads.
struct slot_state {
    _Alignas(CACHE_LINE) struct counter serve_until_ns; // 0 unless it leads; the report reads it
    feed_set fed;                                       // get its records
    feed_set awaited;                                   // must acknowledge them
    uint64_t stamp;                                     // of the last one
    uint64_t reign;
    struct version version;
    uint8_t phase;
    uint8_t contents;
    uint8_t standing; // with `source`
    uint8_t follower_count;
    _Atomic bool is_copying; // for the report
    bool is_held;            // it may have keys, and so has a share of each quota
    bool keeps_tail;         // there was another replica when it last followed
    bool is_ahead;           // of its new primary, perhaps
    uint8_t tail;            // that took its last record
    uint64_t life;           // rises whenever its keys are dropped

    uint64_t epoch;           // of the newest plan that it has acted on; older claims are refused
    uint64_t birth;           // of its keys
    struct counter led_epoch; // of the plan that it last led by; the report reads it
    struct counter declined_epoch; // of the last one that it would not lead by; the same

    uint64_t source;  // the serial of the channel that it follows, or 0
    uint64_t grantee; // the incarnation that it last followed
    uint64_t granted_until_ns;
    uint64_t earlier_grants_until_ns;
    struct version offered; // while `is_ahead`: what that primary has, or is being sent

    uint64_t predecessor;    // the incarnation that it succeeds
    uint64_t released_epoch; // of the plan for which that one has yielded
    uint64_t serve_from_ns;  // when the grants of before its reign have ended; then 0
    struct {
        uint64_t channel; // 0 if nobody has asked it to yield
        uint64_t incarnation;
        uint64_t epoch;
        uint64_t deadline_ns;
    } successor;
    struct follower followers[SLOT_MAX_FOLLOWERS];
};

// Records that went out together.
struct feed_batch {
    uint64_t end;
    uint64_t first_stamp;
};

// A store's log for one peer, and the connection that carries it.
struct feed {
    // Written under the store, and read by any core.
    _Alignas(CACHE_LINE) _Atomic uint64_t oldest_stamp; // that is not acknowledged, or NEVER
    _Atomic uint64_t failed_stamp; // replies that waited for it before this are in doubt
    struct counter incarnation;    // 0 if the feed is not in use
    struct counter heard_ns;

    // Guarded by the store.
    _Alignas(CACHE_LINE) struct byte_queue log;
    uint64_t acknowledged; // the offset at which `log` starts
    uint64_t open_stamp;   // of the first record that is in no batch, or NEVER
    uint64_t status_due;   // a STATUS is wanted that takes in this much of the log; 0 for none
    uint64_t max_request;  // the peer's
    unsigned slot_count;
    bool has_unclaimed; // these three may be set in vain
    bool has_differing;
    bool has_urgent;       // a follower that differs and is awaited
    struct slot_set slots; // that the peer follows

    // Only its own core uses the rest.
    struct shard *shard;
    struct cluster_member member;
    uint64_t log_number;
    unsigned batch_count;
    struct feed_batch batches[FEED_MAX_BATCHES];
    struct stream *stream; // NULL until the handshake is done
    struct dial dial;
    bool is_dialling;
    bool is_ping_due;
    bool must_restart;
    uint64_t dial_ns; // when the dial gives up, or the next may start
    uint64_t dial_pause_ns;
    uint64_t sent;
    uint64_t applied;   // by the peer's last word
    uint64_t pinged_ns; // 0 unless a PING is unanswered
    uint64_t next_query_ns;
    uint64_t next_claim_ns;
    struct frame_reader reader;
    struct byte_queue message;
};

// The copy that a store is sending.
struct transfer {
    struct feed *feed; // NULL for none
    bool is_urgent;    // its slots are not served meanwhile, so it has no rate limit
    bool is_changed;   // some slot may have lost its follower
    bool has_lacked_room;
    unsigned slot_count;
    unsigned last_feed;
    uint64_t step_end; // in the log
    uint64_t next_step_ns;
    int64_t rate; // by which that was set
    size_t room;  // that a step has been seen to need
    struct slot_set slots;
};

// The last records that a store has applied for one primary: see tail.h.
struct tail {
    uint64_t incarnation; // 0 if unused
    uint64_t kept_ns;
    struct byte_queue entries;
};

// A follower's place in one log, which outlasts connections.
struct channel {
    _Alignas(CACHE_LINE) struct lock lock;
    struct counter incarnation; // 0 if unused; changes only under both locks
    struct counter heard_ns;
    uint32_t store;
    uint64_t log;
    uint64_t serial;  // no other channel of this node has had it
    uint64_t session; // the serial of the one connection that may apply the log
    uint64_t applied;
};

// Each statistic of a shard, under its name in INFO.
#define SHARD_STATISTICS(X)                                                              \
    X(repl_sent_bytes)                                                                   \
    X(repl_applied_records)                                                              \
    X(repl_copied_bytes)     /* sent in copies */                                        \
    X(repl_levelled_records) /* taken from a survivor's tail */                          \
    X(repl_copied_slots)                                                                 \
    X(repl_connections)       /* opened to followers */                                  \
    X(repl_refused_requests)  /* for slots that were not served */                       \
    X(repl_delayed_requests)  /* for a lease, or for room in a log */                    \
    X(repl_abandoned_clients) /* closed, since their replies could not be vouched for */ \
    X(repl_rejected_records)  /* malformed, out of order, or over max-request */

struct shard_statistics {
#define DECLARE_COUNTER(name) struct counter name;
    SHARD_STATISTICS(DECLARE_COUNTER)
#undef DECLARE_COUNTER
};

struct hold;
struct intake;

struct shard {
    struct core_role role;
    struct replica *replica;
    unsigned index;
    unsigned first_slot;
    unsigned end_slot;

    // Guarded by the store.
    _Alignas(CACHE_LINE) struct buffer_supply pages; // of the logs
    size_t promised_pages;                           // to the write that is running
    feed_set feeds_in_use;
    feed_set crowded;
    uint64_t now_ns; // when its own core last held the store
    uint64_t lineage;
    uint64_t review_ns; // when the slots are next compared with the map
    uint64_t led_digest;
    struct transfer transfer;
    struct buffer_supply tail_pages;
    unsigned tail_count;
    struct tail tails[SHARD_MAX_TAILS];
    _Atomic bool has_ahead;  // some slot is; may be set in vain
    _Atomic bool is_stirred; // its own core has something to do with the above

    // Only its own core writes the rest.
    _Alignas(CACHE_LINE) const struct cluster_map *map; // NULL before the first
    uint64_t map_epoch;
    uint16_t self; // in the map
    struct counter mapped_ns;
    struct counter tick_ns; // the last
    uint64_t tend_ns;       // when the feeds next need their core
    uint64_t last_log_number;
    struct stream_handler feed_handler;

    struct stream_handler intake_handler;
    struct intake *intakes;
    size_t intakes_ever_used;
    TAILQ_HEAD(intake_queue, intake) busy_intakes;

    struct hold *holds; // one for each client
    LIST_HEAD(, hold) waiting_holds;
    _Atomic bool is_holding; // there are some

    struct shard_statistics statistics;
    struct slot_set is_touched; // these three are for one request at a time
    unsigned touched_count;
    uint16_t touched[SLOT_COUNT];
    _Alignas(uint64_t) char message[FRAME_MAX_LENGTH];

    struct feed feeds[SHARD_MAX_FEEDS];
};

// A member that this node shares slots with.
struct acquaintance {
    uint64_t incarnation;
    uint64_t heard_ns; // or when the sharing began
    uint16_t member;
};

struct replica {
    const struct settings *settings;
    const struct membership *membership;
    struct effects *effects;
    struct effect_sink sink;
    unsigned shard_count;
    size_t intake_capacity; // of each shard
    size_t size;
    struct shard *shards[SETTINGS_MAX_CORES];

    // Orders records, batches and failures across the node. Rises whenever a batch is closed.
    _Alignas(CACHE_LINE) _Atomic uint64_t stamp;

    _Alignas(CACHE_LINE) struct lock channels_lock;
    uint64_t last_serial;
    _Atomic unsigned channels_ever_used;
    struct channel channels[REPLICA_MAX_CHANNELS];

    // The reporting thread's.
    unsigned acquaintance_count;
    struct acquaintance acquaintances[CLUSTER_MAX_MEMBERS];

    struct slot_state slots[SLOT_COUNT];
};

static inline struct shard *shard_of_role(struct core_role *role)
{
    return CONTAINER_OF(role, struct shard, role);
}

static inline struct shard *shard_of_slot(const struct replica *replica, unsigned number)
{
    return replica->shards[number * replica->shard_count / SLOT_COUNT];
}

static inline unsigned slot_number(const struct shard *shard, const struct slot_state *slot)
{
    return slot - shard->replica->slots;
}

static inline bool slot_is_primary(const struct slot_state *slot)
{
    return slot->phase == PHASE_LEADING || slot->phase == PHASE_YIELDING;
}

static inline void slot_set_held(struct shard *shard, struct slot_state *slot, bool is_held)
{
    struct counter *count = &shard->pages.store->held_slots;
    counter_set(count, counter_read(count) + is_held - slot->is_held);
    slot->is_held = is_held;
}

static inline bool plan_has_follower(const struct slot_plan *plan, uint16_t member)
{
    bool is_in = plan->witness == member || plan->learner == member;
    for (unsigned i = 0; i < CLUSTER_MAX_COPIES; i++)
        is_in |= plan->replicas[i] == member;
    return is_in && member != MEMBER_NONE;
}

static inline void shard_stir(struct shard *shard)
{
    if (!atomic_load_explicit(&shard->is_stirred, memory_order_relaxed))
        atomic_store_explicit(&shard->is_stirred, true, memory_order_relaxed);
}

static inline void shard_review_by(struct shard *shard, uint64_t time_ns)
{
    shard->review_ns = MIN(shard->review_ns, time_ns);
    shard_stir(shard);
}

static inline unsigned feed_index(const struct feed *feed)
{
    return feed - feed->shard->feeds;
}

static inline feed_set feed_bit(unsigned index)
{
    return (feed_set)1 << index;
}

static inline uint64_t feed_end(const struct feed *feed)
{
    return feed->acknowledged + feed->log.length;
}

// Visits the slots of a shard that are in a set. The set may lose members meanwhile.
#define FOR_EACH_SLOT(number, shard, set)                                                   \
    for (unsigned(number) = slot_set_next(set, (shard)->first_slot); (number) < SLOT_COUNT; \
         (number) = slot_set_next(set, (number) + 1))
