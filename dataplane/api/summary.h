// Insight's summaries, as cores hand them to the daemon, as the daemon keeps them, and as boxes
// exchange them. A summary is a run of records, and two summaries are merged record by record.
//
//   kind, count, the numbers..., then the tenant and each text as a length and bytes
//
// All integers are LEB128. Readers skip kinds that they do not know and take missing numbers as 0,
// so boxes of different releases understand each other: only ever append to these enums.
#pragma once

#include "base/bytes.h"

#define SUMMARY_MAX_NUMBERS 64
// Longer keys are known by this much of their start, and a fingerprint.
#define SUMMARY_MAX_KEY 112
#define SUMMARY_MAX_CLIENT_NAME 87
// What a node calls a proxy's link. No client can take a name with a space.
#define SUMMARY_PROXY_NAME "a proxy"

enum summary_kind {
    SUMMARY_COUNTERS,  // enum summary_counter
    SUMMARY_GAUGES,    // enum summary_gauge
    SUMMARY_LATENCY,   // enum summary_latency
    SUMMARY_TICKS,     // requests in each SUMMARY_TICK_MS of Unix time, modulo SUMMARY_TICK_COUNT
    SUMMARY_UNIQUES,   // see api/uniques.h
    SUMMARY_KEY,       // this and the next four are items: enum item_number and enum item_text
    SUMMARY_CLIENT,    // one connection, or one source of datagrams
    SUMMARY_OPENER,    // a host, whose `requests` are the connections that it opened
    SUMMARY_REPLY,     // a large reply
    SUMMARY_LARGE_KEY, // `bytes` is its size in the store
    SUMMARY_COMMAND,   // a line of the log: enum logged_number and enum item_text
    SUMMARY_NOTE,      // its first text is JSON, from one daemon to another
    SUMMARY_KIND_COUNT,
};

#define SUMMARY_COUNTER_LIST(X)                 \
    X(REQUESTS, "requests")                     \
    X(KEY_USES, "key_uses")                     \
    X(BYTES_IN, "bytes_in")                     \
    X(BYTES_OUT, "bytes_out")                   \
    X(ERRORS, "errors")                         \
    X(HITS, "hits")                             \
    X(MISSES, "misses")                         \
    X(EVICTIONS, "evictions")                   \
    X(THROTTLED, "throttled")                   \
    X(CONNECTIONS_OPENED, "connections_opened") \
    X(CONNECTIONS_REFUSED, "connections_refused")

#define SUMMARY_GAUGE_LIST(X)       \
    X(KEYS, "keys")                 \
    X(MEMORY, "memory")             \
    X(CONNECTIONS, "connections")   \
    X(MEMORY_LIMIT, "memory_limit") \
    X(RATE_LIMIT, "rate_limit")     \
    X(CONNECTION_LIMIT, "connection_limit")

#define DECLARE_COUNT(symbol, name) COUNT_##symbol,
#define DECLARE_GAUGE(symbol, name) GAUGE_##symbol,
enum summary_counter {
    SUMMARY_COUNTER_LIST(DECLARE_COUNT) SUMMARY_COUNTER_COUNT
};
enum summary_gauge {
    SUMMARY_GAUGE_LIST(DECLARE_GAUGE) SUMMARY_GAUGE_COUNT
};
#undef DECLARE_COUNT
#undef DECLARE_GAUGE

#define SUMMARY_TICK_MS 100
#define SUMMARY_TICK_COUNT 16

#define LATENCY_BUCKETS 48

enum summary_latency {
    LATENCY_SUM_NS,
    LATENCY_MAX_NS,
    LATENCY_FIRST_BUCKET,
    LATENCY_NUMBER_COUNT = LATENCY_FIRST_BUCKET + LATENCY_BUCKETS,
};

// Two buckets for each doubling, from 1 µs to 13 s. The first and the last are open-ended.
static inline unsigned latency_bucket(uint64_t ns)
{
    if (ns < 1024)
        return 0;
    unsigned octave = 63 - __builtin_clzll(ns);
    unsigned bucket = 2 * (octave - 10) + (ns >> (octave - 1) & 1) + 1;
    return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

static inline uint64_t latency_bucket_end_ns(unsigned bucket)
{
    return (uint64_t)(2 + bucket % 2) << (9 + bucket / 2);
}

enum item_number {
    ITEM_REQUESTS,
    ITEM_BYTES,
    ITEM_SLOT,
    ITEM_SENDER_REQUESTS, // of a key, from the client that its texts name
    ITEM_FINGERPRINT,     // of a key that is longer than SUMMARY_MAX_KEY, and 0 otherwise
    ITEM_ERRORS,
    ITEM_NUMBER_COUNT,
};

// A logged command has its key's numbers, ITEM_BYTES for its reply, and these.
enum logged_number {
    LOGGED_UNIX_MS = 16,
    LOGGED_BYTES_IN,
    LOGGED_KEY_COUNT,
};

enum item_text {
    ITEM_KEY,
    ITEM_ADDRESS,
    ITEM_CLIENT_NAME,
    ITEM_DETAIL, // a command, or a large key's type
    ITEM_TEXT_COUNT,
};

// An item is worth keeping if it has this share of the box's traffic, or the same share of its
// tenant's times the number of tenants. A key's weight is 1 at half of that.
#define SUMMARY_HEAVY_WEIGHT 2.0F
#define SUMMARY_WEIGHT_SCALE 4096.0F
#define SUMMARY_MOST_SHARERS 256

// What a key use and a byte add to an item's weight.
struct summary_scale {
    float per_use;
    float per_byte;
};

static inline struct summary_scale summary_scale_of(uint64_t key_uses, uint64_t bytes)
{
    return (struct summary_scale){SUMMARY_WEIGHT_SCALE / (float)(key_uses + 1),
                                  SUMMARY_WEIGHT_SCALE / (float)(bytes + 1)};
}

// A tenant's part, which it shares with the other active tenants, keeps its keys in view however
// small it is beside them.
static inline struct summary_scale summary_scale_join(struct summary_scale box,
                                                      struct summary_scale tenant, unsigned tenants)
{
    float part = 1.0F / (float)(tenants < SUMMARY_MOST_SHARERS ? tenants : SUMMARY_MOST_SHARERS);
    return (struct summary_scale){box.per_use + tenant.per_use * part,
                                  box.per_byte + tenant.per_byte * part};
}

static inline float summary_weight(struct summary_scale scale, int64_t uses, int64_t bytes)
{
    return scale.per_use * (float)uses + scale.per_byte * (float)bytes;
}

struct summary_record {
    enum summary_kind kind;
    struct bytes tenant; // empty for what is the box's alone
    struct bytes texts[ITEM_TEXT_COUNT];
    uint64_t numbers[SUMMARY_MAX_NUMBERS];
};

// Writes into memory that the caller owns. A record that does not fit is left out whole.
struct summary_writer {
    char *data;
    size_t length;
    size_t capacity;
};

// The most that a record takes beside its tenant and texts.
#define SUMMARY_RECORD_OVERHEAD(number_count) (24 + 10 * (number_count))

void summary_write(struct summary_writer *writer, const struct summary_record *record);
// Takes the next record of a known kind from `rest`. Its texts point into the summary. False at the
// end, or at damage, which leaves `rest` not empty.
bool summary_read(struct bytes *rest, struct summary_record *record);
