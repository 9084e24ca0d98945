// Commands that find keys without being given their names.
#include <sys/param.h>

#include "base/random.h"
#include "commands/families.h"
#include "commands/keys.h"
#include "commands/long_reply.h"
#include "commands/scan.h"

#define FOUND_CAPACITY (CALL_SCRATCH_SIZE / sizeof(struct entry *))
#define SCAN_MAX_COUNT 16384
// KEYS goes in slices among more keys than this. Its items are the top halves of hashes.
#define KEYS_AT_ONCE 16384
#define PLACE_SHIFT 32
#define PLACE_COUNT (UINT64_C(1) << (64 - PLACE_SHIFT))
#define KEY_COST 32 // of looking at one, in bytes of reply
#define BUCKETS_PER_COUNT 10
#define RANDOM_KEY_TRIES 1000
#define RANDOM_KEY_CLUSTER_TRIES 32 // each adds up the counts of all slots
#define RANDOM_ENTRY_TRIES 64

_Static_assert(SCAN_MAX_COUNT + 2 * INDEX_SEGMENT_SLOTS <= FOUND_CAPACITY, "a page must fit");

static bool is_counted(const struct keyspace *keyspace, const struct entry *entry)
{
    return store_leads(keyspace->store, entry) && !keyspace_is_void(keyspace, entry);
}

static bool is_sought(const struct keyspace *keyspace, const struct entry *entry,
                      const struct scan_options *options)
{
    return !store_has_expired(keyspace->store, entry) && is_counted(keyspace, entry) &&
           scan_matches(options, entry_key(entry)) &&
           (options->type.data == NULL ||
            bytes_are_word(options->type, value_type_name(entry->type)));
}

static void reply_names(struct reply *reply, struct entry *const *entries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        reply_bulk(reply, entry_key(entries[i]));
}

// The store that has got least far. A place of 0 is the end, so it compares as the last.
static unsigned furthest_behind(const uint64_t *places, unsigned count)
{
    unsigned least = 0;
    for (unsigned core = 1; core < count; core++) {
        if (places[core] - 1 < places[least] - 1)
            least = core;
    }
    return least;
}

// Walks all stores abreast from `start`, and returns the cursor that all of them have reached.
static uint64_t find_page(const struct call *call, uint64_t start,
                          const struct scan_options *options, struct entry **found, size_t *count)
{
    unsigned core_count = call->server->core_count;
    size_t wanted = MIN(options->count, SCAN_MAX_COUNT);
    // Even an empty store has one segment to pass.
    size_t most_buckets = wanted * BUCKETS_PER_COUNT + (size_t)core_count * INDEX_SEGMENT_BUCKETS;
    uint64_t places[SETTINGS_MAX_CORES] = {0};
    for (size_t seen = 0, buckets = 0;; buckets++) {
        bool is_starting = buckets < core_count;
        unsigned core = is_starting ? buckets : furthest_behind(places, core_count);
        if (is_starting)
            places[core] = start;
        if (*count + INDEX_SEGMENT_SLOTS > FOUND_CAPACITY ||
            (!is_starting && (places[core] == 0 || seen >= wanted || buckets >= most_buckets)))
            return places[core] >> SCAN_CURSOR_SHIFT;
        const struct keyspace *keyspace = call_keyspace(call, core);
        struct entry **listed = found + *count;
        size_t listed_count = index_scan(&keyspace->index, &places[core], listed);
        for (size_t i = 0; i < listed_count; i++) {
            if (is_sought(keyspace, listed[i], options))
                found[(*count)++] = listed[i];
        }
        seen += listed_count;
    }
}

static void run_scan(struct call *call)
{
    uint64_t cursor;
    struct scan_options options;
    if (!call_scan_cursor(call, 1, &cursor) || !call_scan_options(call, 2, &options))
        return;
    struct entry **found = call->scratch;
    size_t count = 0;
    cursor = cursor >> (64 - SCAN_CURSOR_SHIFT) != 0
                 ? 0
                 : find_page(call, cursor << SCAN_CURSOR_SHIFT, &options, found, &count);
    // What some stores found beyond the cursor belongs to the next page.
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (call->server->core_count == 1 ||
            scan_is_before(call->server, entry_key(found[i]), cursor))
            found[kept++] = found[i];
    }
    reply_scan_cursor(&call->reply, cursor);
    reply_array(&call->reply, kept);
    reply_names(&call->reply, found, kept);
}

// Counts the keys that match. Those that fit go in `found`, and the rest to `reply`, if it is set.
static size_t find_all(const struct call *call, struct entry **found, struct reply *reply)
{
    struct scan_options options = {.pattern = call->argv[1]};
    size_t count = 0;
    for (unsigned core = 0; core < call->server->core_count; core++) {
        const struct keyspace *keyspace = call_keyspace(call, core);
        uint64_t place = 0;
        do {
            const struct segment *segment = index_segment(&keyspace->index, place);
            struct entry *listed[INDEX_SEGMENT_SLOTS];
            size_t listed_count = index_list(&keyspace->index, segment, listed);
            for (size_t i = 0; i < listed_count; i++) {
                if (!is_sought(keyspace, listed[i], &options))
                    continue;
                if (count < FOUND_CAPACITY)
                    found[count] = listed[i];
                else if (reply != NULL)
                    reply_bulk(reply, entry_key(listed[i]));
                count++;
            }
            place = segment_end(segment);
        } while (place != 0);
    }
    return count;
}

struct search {
    const struct call *call;
    size_t *found;
};

// A segment's places. Its hashes share fewer bits than a place has.
static struct index_range places_of(const struct segment *segment)
{
    return (struct index_range){segment->first_hash >> PLACE_SHIFT, PLACE_COUNT >> segment->depth};
}

// Writes the keys of one store in those places, which one segment covers. Returns how many it read.
static size_t write_segment(struct reply *reply, const struct search *search,
                            const struct keyspace *keyspace, struct index_range places)
{
    struct scan_options options = {.pattern = search->call->argv[1]};
    const struct segment *segment = index_segment(&keyspace->index, places.first << PLACE_SHIFT);
    bool is_whole = places_of(segment).count == places.count;
    struct entry *listed[INDEX_SEGMENT_SLOTS];
    size_t count = index_list(&keyspace->index, segment, listed);
    for (size_t i = 0; i < count; i++) {
        struct bytes name = entry_key(listed[i]);
        if ((is_whole || (index_hash(keyspace->index.seed, name) >> PLACE_SHIFT) - places.first <
                             places.count) &&
            is_sought(keyspace, listed[i], &options)) {
            reply_bulk(reply, name);
            ++*search->found;
        }
    }
    return count;
}

// Walks all stores abreast, to the nearest end of a segment at a time, and reads about range.count
// keys.
static size_t write_keys(struct reply *reply, const void *source, struct index_range range,
                         size_t stop)
{
    const struct search *search = source;
    const struct call *call = search->call;
    size_t place = range.first;
    size_t read = 0;
    do {
        size_t end = PLACE_COUNT;
        for (unsigned core = 0; core < call->server->core_count; core++) {
            struct index_range own =
                places_of(index_segment(&call_keyspace(call, core)->index, place << PLACE_SHIFT));
            end = MIN(end, own.first + own.count);
        }
        for (unsigned core = 0; core < call->server->core_count; core++)
            read += write_segment(reply, search, call_keyspace(call, core),
                                  (struct index_range){place, end - place});
        place = end;
    } while (place < PLACE_COUNT && read < range.count && !reply_has_reached(reply, stop));
    return place - range.first;
}

static bool goes_in_slices(const struct call *call)
{
    size_t count = 0;
    for (unsigned core = 0; core < call->server->core_count; core++)
        count += call_keyspace(call, core)->index.count;
    return call->session->may_pause && (count > KEYS_AT_ONCE || call->session->paused_stores != 0);
}

static void run_keys(struct call *call)
{
    if (!call_check_pattern(call, call->argv[1]))
        return;
    if (goes_in_slices(call)) {
        size_t written = 0;
        struct search search = {call, &written};
        reply_in_slices(call, NULL,
                        &(struct items){write_keys, &search, PLACE_COUNT, KEY_COST, &written});
        return;
    }
    struct entry **found = call->scratch;
    size_t count = find_all(call, found, NULL);
    reply_array(&call->reply, count);
    reply_names(&call->reply, found, MIN(count, FOUND_CAPACITY));
    if (count > FOUND_CAPACITY)
        find_all(call, found, &call->reply);
}

// Each store is as likely as its share of the keys. NULL if there are none.
static struct keyspace *random_keyspace(const struct call *call)
{
    const struct server *server = call->server;
    struct keyspace *chosen = NULL;
    size_t total = 0;
    for (unsigned core = 0; core < server->core_count; core++) {
        size_t count = keyspace_led_count(call_keyspace(call, core));
        total += count;
        if (count > 0 && random_below(&server->stores[0]->random, total) < count)
            chosen = call_keyspace(call, core);
    }
    return chosen;
}

// Where nearly all keys are other nodes', it takes the next of its own.
static struct entry *random_counted_entry(struct keyspace *keyspace)
{
    for (unsigned tries = 0; tries < RANDOM_ENTRY_TRIES; tries++) {
        struct entry *entry = keyspace_random_entry(keyspace);
        if (is_counted(keyspace, entry))
            return entry;
    }
    for (uint64_t place = random_next(&keyspace->store->random);;) {
        struct entry *entries[INDEX_BUCKET_SLOTS];
        for (size_t i = index_sample(&keyspace->index, &place, entries); i-- > 0;) {
            if (is_counted(keyspace, entries[i]))
                return entries[i];
        }
    }
}

static void run_randomkey(struct call *call)
{
    struct keyspace *keyspace = random_keyspace(call);
    // Past the limit, a key that has just expired is a better answer than a stalled node.
    for (unsigned tries = 1; keyspace != NULL; tries++) {
        struct key key = keyspace_key_of(keyspace, random_counted_entry(keyspace));
        if (tries < (call->server->journal ? RANDOM_KEY_CLUSTER_TRIES : RANDOM_KEY_TRIES))
            key_find(&key, KEY_PEEK);
        if (key.entry != NULL) {
            reply_bulk(&call->reply, key.name);
            return;
        }
        keyspace = random_keyspace(call);
    }
    reply_null(&call->reply);
}

static const struct command rows[] = {
    {"scan", run_scan, -2, COMMAND_ALL_STORES | COMMAND_KEYSPACE,
     .syntax = "cursor [MATCH pattern] [COUNT count] [TYPE type]",
     .summary = "Returns some keys, and the cursor for more. Starts and ends at 0."},
    {"keys", run_keys, 2, COMMAND_ALL_STORES | COMMAND_KEYSPACE, .syntax = "pattern",
     .summary = "Returns all keys that match. It reads every key, so prefer SCAN."},
    {"randomkey", run_randomkey, 1, COMMAND_ALL_STORES | COMMAND_KEYSPACE, .syntax = "",
     .summary = "Returns any key."},
};

const struct command_family keyspace_commands = COMMAND_FAMILY("Keys", "generic", rows);
