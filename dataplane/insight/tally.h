// Counts the heaviest items of a stream, by their hashes, in a table of 8-way buckets.
//
// An item that is in the table is counted exactly. Any other adds its weight to its bucket's
// pressure, and the one that takes the pressure to 1 replaces the bucket's lightest. Weights shrink
// as an interval's traffic grows, so everything gets in while traffic is light, and later only what
// keeps coming. A count is never too high. It lacks what came before the item got in.
//
// An item outside the table costs one cache line, and one inside costs two.
#pragma once

#include "api/summary.h"
#include "base/compiler.h"
#include "base/transport.h"

#define TALLY_WAYS 8

typedef uint16_t tally_tags __attribute__((vector_size(TALLY_WAYS * sizeof(uint16_t))));

struct tally_bucket {
    _Alignas(32) tally_tags tags;
    float pressure;
    uint32_t used; // ways, which fill in order
};

struct tally_entry {
    uint64_t hash;
    uint64_t bytes;
    uint32_t uses;
    uint32_t errors;
    uint32_t label_at; // the uses at which to label it again; 0 until it has a label
    uint16_t tenant;
};

struct key_label {
    uint64_t fingerprint;
    uint16_t length; // of `text`
    uint16_t slot;
    uint16_t sender; // the collector's: 1 + the place of its busiest entry among the senders
    char text[SUMMARY_MAX_KEY];
};

struct client_label {
    uint64_t key_hash; // among the senders
    union endpoint address;
    char name[SUMMARY_MAX_CLIENT_NAME + 1];
};

// What an entry is called. It is written only once the entry is heavy.
union label {
    struct key_label key;
    struct client_label client;
};

struct tally {
    struct tally_bucket *buckets;
    struct tally_entry *entries;
    union label *labels;
    size_t bucket_mask;
};

// `capacity` is a power of two, and 16 or more.
size_t tally_size(size_t capacity);
// Takes tally_size bytes of zeroed memory, aligned to a cache line.
void tally_init(struct tally *tally, void *memory, size_t capacity);
void tally_clear(struct tally *tally);

static inline struct tally_bucket *tally_bucket(const struct tally *tally, uint64_t hash)
{
    return &tally->buckets[hash >> 32 & tally->bucket_mask];
}

static inline struct tally_entry *tally_ways(const struct tally *tally, uint64_t hash)
{
    return &tally->entries[(hash >> 32 & tally->bucket_mask) * TALLY_WAYS];
}

static inline uint16_t tally_tag(uint64_t hash)
{
    return (uint16_t)(hash >> 16) | 1;
}

static inline union label *tally_label(const struct tally *tally, const struct tally_entry *entry)
{
    return &tally->labels[entry - tally->entries];
}

// As tally_find, without the tags.
struct tally_entry *tally_search(const struct tally *tally, uint64_t hash);

ALWAYS_INLINE struct tally_entry *tally_find(const struct tally *tally, uint64_t hash)
{
    typedef uint8_t way_flags __attribute__((vector_size(TALLY_WAYS)));
    tally_tags same = (tally_tags)(tally_bucket(tally, hash)->tags == tally_tag(hash));
    uint64_t ways = (uint64_t) __builtin_convertvector(same, way_flags);
    if (ways == 0)
        return NULL;
    struct tally_entry *entry = &tally_ways(tally, hash)[__builtin_ctzll(ways) / 8];
    return LIKELY(entry->hash == hash) ? entry : tally_search(tally, hash);
}

// Notes an item that is not in the table. True if it has earned a place.
ALWAYS_INLINE bool tally_press(const struct tally *tally, uint64_t hash, float weight)
{
    struct tally_bucket *bucket = tally_bucket(tally, hash);
    bucket->pressure += weight;
    return bucket->pressure >= 1;
}

// Gives an item an empty way of its bucket if there is one, and `lightest` otherwise.
struct tally_entry *tally_admit(const struct tally *tally, uint64_t hash, unsigned tenant,
                                unsigned lightest);

// Returns the first entry at or after `*place` that has a label, and moves past it.
const struct tally_entry *tally_next_labelled(const struct tally *tally, size_t *place);
