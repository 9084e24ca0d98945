// The key index: extendible hashing over 4 KB segments of cache-line buckets.
//
// The top bits of a hash choose the segment, the next ones the bucket, and the low byte is a tag,
// so a lookup reads one bucket and one entry. A full bucket spills into the next. A segment splits
// at 90% and merges when sparse, so the index grows and shrinks 4 KB at a time, and takes 6 to 12
// bytes for each key. Buckets are in hash order at every size, so a place in that order is a
// cursor that stays true while the index changes.
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "store/entry.h"

#define INDEX_BUCKET_SLOTS 12
#define INDEX_SEGMENT_BUCKETS 63
#define INDEX_SEGMENT_SLOTS (INDEX_SEGMENT_BUCKETS * INDEX_BUCKET_SLOTS)
#define INDEX_DEPTH_BITS 5
#define INDEX_BUCKET_BITS 20
#define INDEX_INLINE_ROUTES 8
#define INDEX_PAGE_ROUTES (ARENA_PAGE_SIZE / sizeof(uint32_t))
#define INDEX_DRAINED_BUCKETS 9

struct bucket {
    uint8_t tags[INDEX_BUCKET_SLOTS]; // 0 for an empty slot
    uint32_t spilled;                 // entries that passed this bucket because it was full
    arena_ref entries[INDEX_BUCKET_SLOTS];
};

struct segment {
    _Alignas(CACHE_LINE) uint64_t first_hash;
    int64_t earliest_expiry; // no key here expires sooner
    uint32_t depth;          // how many top bits its hashes share
    uint32_t count;
    uint32_t tenant;
    uint32_t drained; // buckets
    _Alignas(CACHE_LINE) struct bucket buckets[INDEX_SEGMENT_BUCKETS];
};

// The directory has a route for each prefix of `depth` bits: a segment's number, then its depth in
// INDEX_DEPTH_BITS. It starts inside the index and grows into lent pages, as does the list of those
// pages. An index with no segment routes to the arena's blank one.
struct index {
    struct arena *arena;
    uint32_t **pages;
    uint16_t depth;
    uint16_t tenant;
    uint32_t fullest; // no segment of that depth has more keys
    uint64_t seed;
    uint64_t version; // rises whenever an entry leaves; no two tenants' are ever the same
    size_t count;
    size_t segment_count;
    uint32_t *first_page;
    uint32_t routes[INDEX_INLINE_ROUTES];
};

// Makes the segment that all of an arena's empty indexes share.
const struct segment *index_make_blank(struct arena *arena);
void index_init(struct index *index, struct arena *arena, const struct segment *blank,
                unsigned tenant, uint64_t seed);
// Returns the directory's pages, and starts again with no keys. Frees no segment.
void index_reset(struct index *index, const struct segment *blank);
// Hands all of an index to `to`, and leaves it empty.
void index_move(struct index *index, struct index *to, const struct segment *blank);

uint64_t index_hash(uint64_t seed, struct bytes key);

static inline uint32_t *index_route_at(const struct index *index, size_t place)
{
    return &index->pages[place / INDEX_PAGE_ROUTES][place % INDEX_PAGE_ROUTES];
}

static inline uint32_t index_route(const struct index *index, uint64_t hash)
{
    return *index_route_at(index, hash >> 1 >> (63 - index->depth));
}

static inline struct segment *index_segment(const struct index *index, uint64_t hash)
{
    return (struct segment *)index->arena->base + (index_route(index, hash) >> INDEX_DEPTH_BITS);
}

// The bucket where the search for a hash starts. Reads only the directory.
static inline struct bucket *index_home(const struct index *index, uint64_t hash)
{
    unsigned depth = index_route(index, hash) % (1U << INDEX_DEPTH_BITS);
    uint64_t fraction = hash << depth >> (64 - INDEX_BUCKET_BITS);
    return &index_segment(index, hash)
                ->buckets[fraction * INDEX_SEGMENT_BUCKETS >> INDEX_BUCKET_BITS];
}

static inline uint8_t index_tag(uint64_t hash)
{
    return (uint8_t)hash + ((uint8_t)hash == 0);
}

// A bit for each slot that has this tag.
static inline unsigned bucket_match_portable(const struct bucket *bucket, uint8_t tag)
{
    unsigned slots = 0;
    for (unsigned i = 0; i < INDEX_BUCKET_SLOTS; i++)
        slots |= (unsigned)(bucket->tags[i] == tag) << i;
    return slots;
}

static inline unsigned bucket_match(const struct bucket *bucket, uint8_t tag)
{
#ifdef __SSE2__
    __m128i same =
        _mm_cmpeq_epi8(_mm_load_si128((const __m128i *)bucket), _mm_set1_epi8((char)tag));
    return (unsigned)_mm_movemask_epi8(same) % (1U << INDEX_BUCKET_SLOTS);
#else
    return bucket_match_portable(bucket, tag);
#endif
}

// An entry that may be a key's. It is still in the index while the index has this version.
struct guess {
    struct entry *entry;
    uint64_t version;
};

struct entry *index_find(const struct index *index, uint64_t hash, struct bytes key);
// The first entry with the hash's tag, which is nearly always the one sought. Reads no entry.
struct entry *index_guess(const struct index *index, const struct bucket *home, uint64_t hash);

// What to reserve for `count` new keys.
size_t index_room(const struct index *index, size_t count);
// The key is not in the index yet.
void index_insert(struct index *index, uint64_t hash, const struct entry *entry);
void index_replace(struct index *index, uint64_t hash, const struct entry *old,
                   const struct entry *entry);
void index_remove(struct index *index, uint64_t hash, const struct entry *entry);
// Whether the index points at that place for this hash. Reads no entry.
bool index_holds(const struct index *index, uint64_t hash, const struct entry *entry);
void index_segment_moved(struct index *index, const struct segment *segment);

// Lists the entries whose hash is at least `*position`, up to the end of that bucket's range, and
// moves `*position` there: to 0 after the last bucket. A position's low 16 bits are zero.
size_t index_scan(const struct index *index, uint64_t *position,
                  struct entry *entries[INDEX_SEGMENT_SLOTS]);
// Cheaper and looser: lists and prefetches what lies in the bucket at `*position`, and moves on.
size_t index_sample(const struct index *index, uint64_t *position,
                    struct entry *entries[INDEX_BUCKET_SLOTS]);
// Lists and prefetches a whole segment's entries.
size_t index_list(const struct index *index, const struct segment *segment,
                  struct entry *entries[INDEX_SEGMENT_SLOTS]);

// Takes an index apart from position 0 on: removes and lists the next few buckets' entries, and
// frees each segment that it passes. Hashes before `*position` may no longer be looked up.
size_t index_drain(struct index *index, uint64_t *position,
                   struct entry *entries[INDEX_DRAINED_BUCKETS * INDEX_BUCKET_SLOTS]);

// The first hash after a segment's; 0 after the last.
static inline uint64_t segment_end(const struct segment *segment)
{
    return segment->first_hash + (UINT64_MAX >> segment->depth) + 1;
}

void index_check(const struct index *index);
