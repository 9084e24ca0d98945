#include "store/index.h"

#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define SPLIT_AT (INDEX_SEGMENT_SLOTS * 9 / 10)
#define MERGE_AT (INDEX_SEGMENT_SLOTS / 3)
// Leaves the low 16 bits of a position zero.
#define DEEPEST (48 - INDEX_BUCKET_BITS)

_Static_assert(sizeof(struct bucket) == CACHE_LINE, "a bucket is one cache line");
_Static_assert(sizeof(struct segment) == ARENA_SEGMENT_SIZE, "a segment fills its piece");

__attribute__((flatten)) uint64_t index_hash(uint64_t seed, struct bytes key)
{
    return XXH3_64bits_withSeed(key.data, key.length, seed);
}

// Enough for an arena that holds nothing but segments, with a level to spare.
static unsigned max_depth_for(size_t arena_size)
{
    unsigned depth = 1;
    while ((size_t)ARENA_SEGMENT_SIZE << depth < arena_size * 2)
        depth++;
    return MIN(depth, DEEPEST);
}

size_t index_directory_size(size_t arena_size)
{
    return sizeof(uint32_t) << max_depth_for(arena_size);
}

void index_segment_moved(struct index *index, const struct segment *segment)
{
    uint32_t number = segment - (const struct segment *)index->arena->base;
    uint32_t *routes = &index->directory[segment->first_hash >> 1 >> (63 - index->depth)];
    for (size_t i = 0; i < (size_t)1 << (index->depth - segment->depth); i++)
        routes[i] = number << INDEX_DEPTH_BITS | segment->depth;
}

static void segment_start(struct index *index, struct segment *segment, uint64_t first_hash,
                          unsigned depth, int64_t earliest_expiry)
{
    *segment = (struct segment){
        .first_hash = first_hash, .depth = depth, .earliest_expiry = earliest_expiry};
    index_segment_moved(index, segment);
}

static struct segment *segment_allocate(struct index *index)
{
    index->segment_count++;
    return arena_alloc(index->arena, ARENA_SEGMENT, sizeof(struct segment));
}

void index_reset(struct index *index)
{
    index->version++;
    index->depth = 0;
    index->count = 0;
    index->segment_count = 0;
    arena_audit_start(index->arena, sizeof(struct segment), 0);
    segment_start(index, segment_allocate(index), 0, 0, INT64_MAX);
}

void index_init(struct index *index, struct arena *arena, uint32_t *directory, uint64_t seed)
{
    *index = (struct index){
        .arena = arena,
        .directory = directory,
        .max_depth = max_depth_for((size_t)arena->page_count * ARENA_PAGE_SIZE),
        .seed = seed,
    };
    index_reset(index);
}

// A segment is aligned to its size, and its header takes the place of one bucket.
static struct bucket *bucket_after(const struct bucket *bucket)
{
    const struct bucket *next = bucket + 1;
    return (struct bucket *)((uintptr_t)next % sizeof(struct segment) != 0
                                 ? next
                                 : next - INDEX_SEGMENT_BUCKETS);
}

// Looks for `key`, or for any entry with the tag if that is NULL.
ALWAYS_INLINE struct entry *search(const struct index *index, uint64_t hash,
                                   const struct bytes *key)
{
    const struct bucket *home = index_home(index, hash);
    const struct bucket *bucket = home;
    do {
        for (unsigned slots = bucket_match(bucket, index_tag(hash)); slots; slots &= slots - 1) {
            struct entry *entry = arena_at(index->arena, bucket->entries[__builtin_ctz(slots)]);
            if (key == NULL || LIKELY(entry_has_key(entry, *key)))
                return entry;
        }
    } while (bucket->spilled > 0 && (bucket = bucket_after(bucket)) != home);
    return NULL;
}

struct entry *index_find(const struct index *index, uint64_t hash, struct bytes key)
{
    return search(index, hash, &key);
}

struct entry *index_guess(const struct index *index, uint64_t hash)
{
    return search(index, hash, NULL);
}

static void place(struct index *index, uint64_t hash, const struct entry *entry)
{
    struct bucket *bucket = index_home(index, hash);
    unsigned empty;
    while ((empty = bucket_match(bucket, 0)) == 0) {
        bucket->spilled++;
        bucket = bucket_after(bucket);
    }
    bucket->tags[__builtin_ctz(empty)] = index_tag(hash);
    bucket->entries[__builtin_ctz(empty)] = arena_ref_of(index->arena, entry);
    index_segment(index, hash)->count++;
}

static size_t list_bucket(const struct index *index, const struct bucket *bucket,
                          struct entry **entries)
{
    size_t count = 0;
    unsigned slots = bucket_match(bucket, 0) ^ ((1U << INDEX_BUCKET_SLOTS) - 1);
    for (; slots != 0; slots &= slots - 1) {
        entries[count] = arena_at(index->arena, bucket->entries[__builtin_ctz(slots)]);
        __builtin_prefetch(entries[count++]);
    }
    return count;
}

size_t index_list(const struct index *index, const struct segment *segment,
                  struct entry *entries[INDEX_SEGMENT_SLOTS])
{
    size_t count = 0;
    for (unsigned i = 0; i < INDEX_SEGMENT_BUCKETS; i++)
        count += list_bucket(index, &segment->buckets[i], entries + count);
    return count;
}

static void place_all(struct index *index, struct entry *const *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        // The key may reach into the entry's second cache line.
        __builtin_prefetch((char *)entries[MIN(i + 16, count - 1)] + 32);
        place(index, index_hash(index->seed, entry_key(entries[i])), entries[i]);
    }
}

static void split(struct index *index, struct segment *segment)
{
    if (segment->depth == index->depth) {
        CHECK(index->depth < index->max_depth);
        for (size_t i = (size_t)2 << index->depth++; i-- > 0;)
            index->directory[i] = index->directory[i / 2];
    }
    struct entry *entries[INDEX_SEGMENT_SLOTS];
    size_t count = index_list(index, segment, entries);
    segment_start(index, segment, segment->first_hash, segment->depth + 1,
                  segment->earliest_expiry);
    segment_start(index, segment_allocate(index), segment_end(segment), segment->depth,
                  segment->earliest_expiry);
    place_all(index, entries, count);
}

// Joins a segment with the other half of its range, if that is one segment and both are sparse.
static bool merge(struct index *index, struct segment *segment)
{
    if (segment->depth == 0 || segment->count > MERGE_AT / 2)
        return false;
    uint64_t half = UINT64_C(1) << (64 - segment->depth);
    struct segment *buddy = index_segment(index, segment->first_hash ^ half);
    if (buddy->depth != segment->depth || segment->count + buddy->count > MERGE_AT)
        return false;

    struct entry *entries[INDEX_SEGMENT_SLOTS * 2];
    size_t count = index_list(index, segment, entries);
    count += index_list(index, buddy, entries + count);
    segment_start(index, segment, segment->first_hash & ~half, segment->depth - 1,
                  MIN(segment->earliest_expiry, buddy->earliest_expiry));
    place_all(index, entries, count);
    arena_free(index->arena, buddy);
    index->segment_count--;
    return true;
}

size_t index_room(const struct index *index, size_t count)
{
    // Segments fill at the same pace, so each new key may be the one that splits another.
    return MIN(count, index->segment_count + count / (SPLIT_AT / 4)) * sizeof(struct segment);
}

void index_insert(struct index *index, uint64_t hash, const struct entry *entry)
{
    if (UNLIKELY(index_segment(index, hash)->count >= SPLIT_AT))
        split(index, index_segment(index, hash));
    place(index, hash, entry);
    index->count++;
}

// Finds the slot of an entry that is in the index, without reading the entry.
static struct bucket *locate(const struct index *index, uint64_t hash, const struct entry *entry,
                             unsigned *slot)
{
    arena_ref ref = arena_ref_of(index->arena, entry);
    for (struct bucket *bucket = index_home(index, hash);; bucket = bucket_after(bucket)) {
        for (unsigned slots = bucket_match(bucket, index_tag(hash)); slots; slots &= slots - 1) {
            *slot = __builtin_ctz(slots);
            if (bucket->entries[*slot] == ref)
                return bucket;
        }
        CHECK(bucket->spilled > 0);
    }
}

void index_replace(struct index *index, uint64_t hash, const struct entry *old,
                   const struct entry *entry)
{
    unsigned slot;
    struct bucket *bucket = locate(index, hash, old, &slot);
    bucket->entries[slot] = arena_ref_of(index->arena, entry);
    index->version++;
}

void index_remove(struct index *index, uint64_t hash, const struct entry *entry)
{
    unsigned slot;
    struct bucket *bucket = locate(index, hash, entry, &slot);
    bucket->tags[slot] = 0;
    for (struct bucket *passed = index_home(index, hash); passed != bucket;
         passed = bucket_after(passed))
        passed->spilled--;
    index->count--;
    index->version++;

    struct segment *segment = index_segment(index, hash);
    segment->count--;
    while (merge(index, segment)) {
    }
}

// The first hash whose home is after that of `position`.
static uint64_t bucket_end(const struct index *index, uint64_t position)
{
    const struct segment *segment = index_segment(index, position);
    uint64_t next = index_home(index, position) - segment->buckets + 1;
    if (next == INDEX_SEGMENT_BUCKETS)
        return segment_end(segment);
    uint64_t fraction = howmany(next << INDEX_BUCKET_BITS, INDEX_SEGMENT_BUCKETS);
    return segment->first_hash + (fraction << (64 - INDEX_BUCKET_BITS) >> segment->depth);
}

size_t index_scan(const struct index *index, uint64_t *position,
                  struct entry *entries[INDEX_SEGMENT_SLOTS])
{
    const struct bucket *home = index_home(index, *position);
    const struct bucket *bucket = home;
    size_t listed = 0;
    do
        listed += list_bucket(index, bucket, entries + listed);
    while (bucket->spilled > 0 && (bucket = bucket_after(bucket)) != home);

    uint64_t first = *position;
    *position = bucket_end(index, first);
    size_t count = 0;
    for (size_t i = 0; i < listed; i++) {
        if (index_hash(index->seed, entry_key(entries[i])) - first < *position - first)
            entries[count++] = entries[i];
    }
    return count;
}

size_t index_sample(const struct index *index, uint64_t *position,
                    struct entry *entries[INDEX_BUCKET_SLOTS])
{
    const struct bucket *bucket = index_home(index, *position);
    *position = bucket_end(index, *position);
    return list_bucket(index, bucket, entries);
}

void index_check(const struct index *index)
{
    size_t count = 0;
    size_t segment_count = 0;
    uint64_t position = 0;
    do {
        const struct segment *segment = index_segment(index, position);
        CHECK(segment->first_hash == position && segment->depth <= index->depth);
        struct entry *entries[INDEX_SEGMENT_SLOTS];
        CHECK(index_list(index, segment, entries) == segment->count);
        for (size_t i = 0; i < segment->count; i++) {
            struct bytes key = entry_key(entries[i]);
            uint64_t hash = index_hash(index->seed, key);
            CHECK(index_segment(index, hash) == segment);
            CHECK(index_find(index, hash, key) == entries[i]);
            CHECK(!entries[i]->expires || entry_expiry(entries[i]) >= segment->earliest_expiry);
        }
        count += segment->count;
        segment_count++;
        position = segment_end(segment);
    } while (position != 0);
    CHECK(count == index->count && segment_count == index->segment_count);
}
