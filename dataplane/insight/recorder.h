// One core's record of its traffic, in fixed memory.
//
// The core counts into one of two intervals. When the admin thread asks, the core changes over
// between rounds, and the admin thread reads and clears the other at leisure. Nobody waits. While
// nobody asks, the interval just goes on; the daemon discards one that is too long to be trusted.
#pragma once

#include <stdatomic.h>
#include <sys/param.h>

#include "api/tenant.h"
#include "api/uniques.h"
#include "insight/tally.h"

#define RECORDER_LARGE_REPLY ((size_t)64 << 10)
#define RECORDER_MAX_REPLIES 16

// How much a recorder holds. Tenants with the first `favoured` numbers get more than the rest.
struct recorder_plan {
    size_t keys;
    size_t senders;
    size_t clients;
    size_t openers;
    unsigned favoured;
    unsigned coarse_precision; // of the other tenants' unique keys
    unsigned largest_keys;     // for each of the other tenants
    size_t tail_records;
};

struct tenant_traffic {
    _Alignas(CACHE_LINE) uint64_t key_uses;
    uint64_t bytes_in;
    uint64_t bytes_out;
    uint64_t salt; // for its hashes, since tenants may have the same keys; alike on every box
    uint32_t round_requests;
    uint32_t round_forwarded; // those of them that are timed one by one
    bool is_in_round;
    bool is_active;             // in this interval
    struct summary_scale scale; // as of its last round, so never too small
    struct summary_scale own_scale;
    uint64_t errors;
    uint64_t requests; // up to its last round

    uint64_t weighed_uses; // what the interval's totals have of it
    uint64_t weighed_bytes;
    uint64_t latency_sum_ns;
    uint64_t latency_max_ns;
    uint32_t latencies[LATENCY_BUCKETS];
    uint32_t ticks[SUMMARY_TICK_COUNT];
};

struct large_reply {
    uint64_t bytes;
    const char *command;
    unsigned tenant;
    struct key_label key;
    struct client_label client;
};

struct interval {
    struct tally keys;
    struct tally clients;
    struct tally senders; // pairs of a heavy key and a client
    struct tally openers;
    uint64_t key_uses;
    uint64_t bytes;
    struct summary_scale scale;
    unsigned active_count;
    uint16_t active[TENANT_MAX_COUNT];
    struct large_reply replies[RECORDER_MAX_REPLIES];
    struct tenant_traffic tenants[TENANT_MAX_COUNT];
};

enum recorder_state {
    RECORDER_OPEN,   // the spare interval is clear
    RECORDER_ASKED,  // set by the admin thread
    RECORDER_SEALED, // set by the core: the spare interval is the admin thread's
};

struct recorder {
    struct interval *now;
    // The core raises registers, and the admin thread takes them and leaves 0. They have no spare,
    // since a race can only carry a rank into the next interval, or lose one rise.
    _Atomic uint8_t *fine;   // for each favoured tenant, and then one for all the rest
    _Atomic uint8_t *coarse; // for each tenant
    struct recorder_plan plan;
    unsigned round_count;
    uint16_t round_tenants[TENANT_MAX_COUNT];

    struct interval *spare;
    _Atomic enum recorder_state state; // each release pairs with the other thread's acquire
    struct interval intervals[2];
};

// Who sent a request.
struct sender {
    uint64_t hash; // of the address
    unsigned tenant;
    const union endpoint *address;
    const char *name;
};

// The plan for a core that has this much memory.
struct recorder_plan recorder_plan_for(size_t core_memory);
size_t recorder_size(const struct recorder_plan *plan);
// Takes recorder_size bytes of zeroed memory, aligned to a cache line.
struct recorder *recorder_create(void *memory, const struct recorder_plan *plan,
                                 unsigned tenant_count);

static inline uint64_t address_hash(const union endpoint *address)
{
    uint64_t words = load_u64(address);
    if (address->any.sa_family == AF_INET6)
        words ^= load_u64(&address->v6.sin6_addr) * UINT64_C(0xc2b2ae3d27d4eb4f) +
                 __builtin_bswap64(load_u64(address->v6.sin6_addr.s6_addr + 8));
    unsigned __int128 product = (unsigned __int128)words * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// The slow halves of the functions below.
struct tally_entry *recorder_admit(struct interval *interval, const struct tally *tally,
                                   uint64_t hash, unsigned tenant);
void recorder_label_client(const struct interval *interval, const struct tally *tally,
                           struct tally_entry *entry, const union endpoint *address,
                           const char *name, uint64_t key_hash);
void recorder_label_key(const struct interval *interval, struct tally_entry *entry,
                        struct bytes key);
void recorder_activate(struct interval *interval, unsigned tenant, const char *name);

// What counting for one tenant needs, found once for all its requests in a row.
struct recording {
    struct interval *interval;
    struct tenant_traffic *traffic;
    unsigned tenant;
    uint64_t salt;
    _Atomic uint8_t *fine;
    _Atomic uint8_t *coarse; // NULL for a favoured tenant
    unsigned coarse_precision;
};

// Good until the round ends.
ALWAYS_INLINE struct recording recording_start(struct recorder *recorder, size_t tenant,
                                               const char *tenant_name)
{
    struct interval *interval = recorder->now;
    struct tenant_traffic *traffic = &interval->tenants[tenant];
    if (UNLIKELY(!traffic->is_in_round)) {
        traffic->is_in_round = true;
        recorder->round_tenants[recorder->round_count++] = tenant;
        if (UNLIKELY(!traffic->is_active))
            recorder_activate(interval, tenant, tenant_name);
    }
    struct recording recording = {.interval = interval,
                                  .traffic = traffic,
                                  .tenant = tenant,
                                  .salt = traffic->salt,
                                  .fine = recorder->fine +
                                          MIN(tenant, recorder->plan.favoured) * UNIQUES_FINE_SIZE};
    if (UNLIKELY(tenant >= recorder->plan.favoured)) {
        recording.coarse_precision = recorder->plan.coarse_precision;
        recording.coarse = &recorder->coarse[tenant << recording.coarse_precision];
    }
    return recording;
}

ALWAYS_INLINE void recording_prefetch(const struct recording *recording, uint64_t sender_hash,
                                      uint64_t key_hash)
{
    const struct interval *interval = recording->interval;
    const char *ways = (const char *)tally_ways(&interval->clients, sender_hash ^ recording->salt);
    __builtin_prefetch(tally_bucket(&interval->clients, sender_hash ^ recording->salt));
    __builtin_prefetch(ways);
    __builtin_prefetch(ways + CACHE_LINE);
    __builtin_prefetch(tally_bucket(&interval->keys, key_hash ^ recording->salt));
    __builtin_prefetch(
        &recording->fine[uniques_register(key_hash ^ recording->salt, UNIQUES_FINE_PRECISION)]);
}

// Returns the item's entry, or NULL if it has none.
ALWAYS_INLINE struct tally_entry *recording_tally(const struct recording *recording,
                                                  const struct tally *tally, uint64_t hash,
                                                  uint32_t uses, size_t bytes)
{
    struct tally_entry *entry = tally_find(tally, hash);
    if (entry == NULL) {
        float weight = summary_weight(recording->traffic->scale, uses, (int64_t)bytes);
        if (LIKELY(!tally_press(tally, hash, weight)))
            return NULL;
        entry = recorder_admit(recording->interval, tally, hash, recording->tenant);
    }
    entry->uses += uses;
    entry->bytes += bytes;
    return entry;
}

// Some requests of one sender.
struct usage {
    uint32_t requests; // 0 for all but one part of a divided command
    size_t key_uses;
    size_t bytes_in;
    size_t bytes_out;
    bool is_error;
};

ALWAYS_INLINE void recording_add_usage(const struct recording *recording,
                                       const struct sender *sender, struct usage usage)
{
    struct interval *interval = recording->interval;
    struct tenant_traffic *traffic = recording->traffic;
    traffic->round_requests += usage.requests;
    traffic->key_uses += usage.key_uses;
    traffic->bytes_in += usage.bytes_in;
    traffic->bytes_out += usage.bytes_out;
    traffic->errors += usage.is_error;

    struct tally_entry *entry =
        recording_tally(recording, &interval->clients, sender->hash ^ recording->salt,
                        usage.requests, usage.bytes_in + usage.bytes_out);
    if (entry == NULL)
        return;
    entry->errors += usage.is_error;
    if (UNLIKELY(entry->uses >= entry->label_at))
        recorder_label_client(interval, &interval->clients, entry, sender->address, sender->name,
                              0);
}

ALWAYS_INLINE void register_raise(_Atomic uint8_t *at, uint8_t rank)
{
    uint8_t old = atomic_load_explicit(at, memory_order_relaxed);
    atomic_store_explicit(at, old > rank ? old : rank, memory_order_relaxed);
}

ALWAYS_INLINE void recording_add_key(const struct recording *recording, const struct sender *sender,
                                     uint64_t key_hash, const struct bytes *key, uint32_t uses,
                                     size_t bytes)
{
    struct interval *interval = recording->interval;
    uint64_t hash = key_hash ^ recording->salt;
    if (UNLIKELY(recording->coarse != NULL))
        register_raise(&recording->coarse[uniques_register(hash, recording->coarse_precision)],
                       uniques_rank(hash));
    register_raise(&recording->fine[uniques_register(hash, UNIQUES_FINE_PRECISION)],
                   uniques_rank(hash));

    struct tally_entry *entry = recording_tally(recording, &interval->keys, hash, uses, bytes);
    if (entry == NULL)
        return;
    if (entry->label_at == 0) {
        recorder_label_key(interval, entry, *key);
        if (entry->label_at == 0)
            return;
    }
    entry = recording_tally(recording, &interval->senders, hash ^ sender->hash, uses, bytes);
    if (entry != NULL && entry->uses >= entry->label_at)
        recorder_label_client(interval, &interval->senders, entry, sender->address, sender->name,
                              hash);
}

// For a reply of RECORDER_LARGE_REPLY bytes or more. `command` is static.
void recorder_note_reply(struct recorder *recorder, const struct sender *sender,
                         const char *command, struct bytes key, size_t bytes);
void recorder_note_connection(struct recorder *recorder, const union endpoint *peer);

static inline void traffic_note_latency(struct tenant_traffic *traffic, uint32_t requests,
                                        uint64_t latency_ns)
{
    traffic->latencies[latency_bucket(latency_ns)] += requests;
    traffic->latency_sum_ns += latency_ns * requests;
    if (latency_ns > traffic->latency_max_ns && requests > 0)
        traffic->latency_max_ns = latency_ns;
}

// Gives this latency to every request since the last call, but for those that were forwarded.
void recorder_end_round(struct recorder *recorder, int64_t now_ms, uint64_t latency_ns);

static inline bool recorder_is_asked(const struct recorder *recorder)
{
    return atomic_load_explicit(&recorder->state, memory_order_acquire) == RECORDER_ASKED;
}

// Between rounds, once asked: changes intervals.
void recorder_seal(struct recorder *recorder, int64_t now_ms, unsigned tenant_count);

void key_label_write(struct key_label *label, struct bytes key);
void client_label_write(struct client_label *label, const union endpoint *address,
                        const char *name);
// An entry's weight, by the traffic up to the last round.
float interval_weigh(const struct interval *interval, const struct tally_entry *entry);
// Whether an entry deserves a label. It errs towards true.
bool interval_finds_heavy(const struct interval *interval, const struct tally_entry *entry);
void interval_clear(struct interval *interval);
