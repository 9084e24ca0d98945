#include "store/index.h"

#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define SPLIT_AT (INDEX_SEGMENT_SLOTS * 9 / 10)
#define MERGE_AT (INDEX_SEGMENT_SLOTS / 3)
// As many routes as one page of pages holds.
#define DEEPEST 23
#define VERSION_BITS 52

_Static_assert(DEEPEST + INDEX_BUCKET_BITS <= 48, "a position's low 16 bits are zero");
_Static_assert(INDEX_SEGMENT_BUCKETS % INDEX_DRAINED_BUCKETS == 0, "a drain ends with a segment");
_Static_assert(sizeof(struct bucket) == CACHE_LINE, "a bucket is one cache line");
_Static_assert(sizeof(struct segment) == ARENA_SEGMENT_SIZE, "a segment fills its piece");

__attribute__((flatten)) uint64_t index_hash(uint64_t seed, struct bytes key)
{
    return XXH3_64bits_withSeed(key.data, key.length, seed);
}

static uint32_t route_to(const struct index *index, const struct segment *segment)
{
    uint32_t number = segment - (const struct segment *)index->arena->base;
    return number << INDEX_DEPTH_BITS | segment->depth;
}

void index_segment_moved(struct index *index, const struct segment *segment)
{
    size_t first = segment->first_hash >> 1 >> (63 - index->depth);
    for (size_t i = 0; i < (size_t)1 << (index->depth - segment->depth); i++)
        *index_route_at(index, first + i) = route_to(index, segment);
}

static void segment_start(struct index *index, struct segment *segment, uint64_t first_hash,
                          unsigned depth, int64_t earliest_expiry)
{
    *segment = (struct segment){.first_hash = first_hash,
                                .depth = depth,
                                .earliest_expiry = earliest_expiry,
                                .tenant = index->tenant};
    index_segment_moved(index, segment);
}

static struct segment *segment_allocate(struct index *index)
{
    index->segment_count++;
    return arena_alloc(index->arena, ARENA_SEGMENT, sizeof(struct segment));
}

const struct segment *index_make_blank(struct arena *arena)
{
    struct segment *blank = arena_lend_page(arena);
    *blank = (struct segment){.earliest_expiry = INT64_MAX};
    return blank;
}

static void start_empty(struct index *index, const struct segment *blank)
{
    index->version++;
    index->depth = 0;
    index->fullest = 0;
    FIELD_SHOW(index->count, 0);
    index->segment_count = 0;
    index->pages = &index->first_page;
    index->first_page = index->routes;
    index->routes[0] = route_to(index, blank);
}

void index_init(struct index *index, struct arena *arena, const struct segment *blank,
                unsigned tenant, uint64_t seed)
{
    *index = (struct index){.arena = arena,
                            .tenant = tenant,
                            .seed = seed,
                            .version = (uint64_t)tenant << VERSION_BITS};
    start_empty(index, blank);
}

void index_reset(struct index *index, const struct segment *blank)
{
    if (index->first_page != index->routes) {
        for (size_t i = 0; i < howmany((size_t)1 << index->depth, INDEX_PAGE_ROUTES); i++)
            arena_return_page(index->arena, index->pages[i]);
    }
    if (index->pages != &index->first_page)
        arena_return_page(index->arena, (void *)index->pages);
    start_empty(index, blank);
}

void index_move(struct index *index, struct index *to, const struct segment *blank)
{
    *to = *index;
    if (index->pages == &index->first_page)
        to->pages = &to->first_page;
    if (index->first_page == index->routes)
        to->first_page = to->routes;
    start_empty(index, blank);
}

static void double_directory(struct index *index)
{
    CHECK(index->depth < DEEPEST);
    size_t count = (size_t)1 << index->depth++;
    if (count == INDEX_INLINE_ROUTES)
        index->first_page =
            memcpy(arena_lend_page(index->arena), index->routes, sizeof(index->routes));
    if (count == INDEX_PAGE_ROUTES) {
        index->pages = (uint32_t **)arena_lend_page(index->arena);
        index->pages[0] = index->first_page;
    }
    for (size_t i = count / INDEX_PAGE_ROUTES; i < 2 * (count / INDEX_PAGE_ROUTES); i++)
        index->pages[i] = arena_lend_page(index->arena);
    for (size_t i = count; i-- > 0;) {
        uint32_t *pair = index_route_at(index, 2 * i);
        pair[0] = pair[1] = *index_route_at(index, i);
    }
    index->fullest = 0;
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
ALWAYS_INLINE struct entry *search(const struct index *index, const struct bucket *home,
                                   uint64_t hash, const struct bytes *key)
{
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
    return search(index, index_home(index, hash), hash, &key);
}

struct entry *index_guess(const struct index *index, const struct bucket *home, uint64_t hash)
{
    return search(index, home, hash, NULL);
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
    struct segment *segment = index_segment(index, hash);
    if (++segment->count > index->fullest && segment->depth == index->depth)
        index->fullest = segment->count;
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
    if (segment->depth == index->depth)
        double_directory(index);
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
    size_t segments = MIN(count, index->segment_count + 1 + count / (SPLIT_AT / 4));
    size_t room = segments * sizeof(struct segment);
    if (LIKELY(index->fullest + count <= SPLIT_AT))
        return room;
    size_t doubled = sizeof(uint32_t) << index->depth;
    return room + (size_t)2 * ARENA_PAGE_SIZE + (count > SPLIT_AT / 4 ? 3 : 1) * doubled +
           count / 8;
}

void index_insert(struct index *index, uint64_t hash, const struct entry *entry)
{
    if (UNLIKELY(index->segment_count == 0))
        segment_start(index, segment_allocate(index), 0, 0, INT64_MAX);
    else if (UNLIKELY(index_segment(index, hash)->count >= SPLIT_AT))
        split(index, index_segment(index, hash));
    place(index, hash, entry);
    FIELD_SHOW(index->count, index->count + 1);
}

// Finds an entry's slot without reading the entry. NULL if it has none.
static struct bucket *locate(const struct index *index, uint64_t hash, const struct entry *entry,
                             unsigned *slot)
{
    arena_ref ref = arena_ref_of(index->arena, entry);
    struct bucket *home = index_home(index, hash);
    struct bucket *bucket = home;
    do {
        for (unsigned slots = bucket_match(bucket, index_tag(hash)); slots; slots &= slots - 1) {
            *slot = __builtin_ctz(slots);
            if (bucket->entries[*slot] == ref)
                return bucket;
        }
    } while (bucket->spilled > 0 && (bucket = bucket_after(bucket)) != home);
    return NULL;
}

bool index_holds(const struct index *index, uint64_t hash, const struct entry *entry)
{
    unsigned slot;
    return locate(index, hash, entry, &slot) != NULL;
}

void index_replace(struct index *index, uint64_t hash, const struct entry *old,
                   const struct entry *entry)
{
    unsigned slot;
    struct bucket *bucket = locate(index, hash, old, &slot);
    CHECK(bucket != NULL);
    bucket->entries[slot] = arena_ref_of(index->arena, entry);
    index->version++;
}

void index_remove(struct index *index, uint64_t hash, const struct entry *entry)
{
    unsigned slot;
    struct bucket *bucket = locate(index, hash, entry, &slot);
    CHECK(bucket != NULL);
    bucket->tags[slot] = 0;
    for (struct bucket *passed = index_home(index, hash); passed != bucket;
         passed = bucket_after(passed))
        passed->spilled--;
    FIELD_SHOW(index->count, index->count - 1);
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

size_t index_drain(struct index *index, uint64_t *position,
                   struct entry *entries[INDEX_DRAINED_BUCKETS * INDEX_BUCKET_SLOTS])
{
    struct segment *segment = index_segment(index, *position);
    size_t count = 0;
    for (unsigned i = 0; i < INDEX_DRAINED_BUCKETS; i++) {
        struct bucket *bucket = &segment->buckets[segment->drained++];
        count += list_bucket(index, bucket, entries + count);
        memset(bucket->tags, 0, sizeof(bucket->tags));
    }
    FIELD_SHOW(index->count, index->count - count);
    if (segment->drained == INDEX_SEGMENT_BUCKETS) {
        *position = segment_end(segment);
        arena_free(index->arena, segment);
        index->segment_count--;
    }
    return count;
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
        CHECK(segment->depth < index->depth || segment->count <= index->fullest);
        count += segment->count;
        segment_count++;
        position = segment_end(segment);
    } while (position != 0);
    CHECK(count == index->count && segment_count == MAX(index->segment_count, 1));
}
