// One core's keys. Whoever uses a store holds it alone.
//
// A write reserves its memory first (see arena.h), so no function here can fail, and an entry or
// node stays where it is until that key is written or store_make_room or store_maintain runs.
#pragma once

#include "store/heat.h"
#include "store/index.h"
#include "store/node.h"
#include "store/watch.h"

struct store_totals {
    uint64_t hits;
    uint64_t misses;
    uint64_t expired;
    uint64_t evicted;
};

struct store {
    int64_t now_ms;
    unsigned heat_clock; // ticks 64 times while an arena's worth is written
    unsigned heat_shift;
    struct index index;
    size_t expiring_count;
    size_t pinned_count;
    size_t pinned_bytes; // at least
    uint64_t flush_count;
    arena_ref staged; // a tree that no key has yet: see staged_copy.h
    uint64_t random;
    struct store_totals totals;

    uint64_t eviction_hand;
    size_t full_at_bytes; // the use at which free pages last ran low
    uint64_t expiry_hand;
    int64_t next_sweep_ms;

    struct arena arena;
    struct watch_table watches;
};

// A key's name and, after key_find, its entry.
struct key {
    struct bytes name;
    uint64_t hash;
    struct store *store;
    struct entry *entry; // NULL if there is none
    struct guess guess;  // from prefetching, to save key_find a search
};

// Lays a store out in `memory`, which is zeroed and aligned to ARENA_PAGE_SIZE. Stores that share
// a seed hash keys alike.
struct store *store_create(void *memory, size_t size, uint64_t seed);
// Removes every key, in constant time.
void store_flush(struct store *store);

static inline void store_set_time(struct store *store, int64_t now_ms)
{
    store->now_ms = now_ms;
    store->heat_clock = store->arena.allocated_bytes >> store->heat_shift;
}

static inline bool store_has_expired(const struct store *store, const struct entry *entry)
{
    return entry->expires && entry_expiry(entry) < store->now_ms;
}

static inline struct key store_key(struct store *store, struct bytes name)
{
    return (struct key){.name = name, .hash = index_hash(store->index.seed, name), .store = store};
}

// The key of an entry that came from the index. Its name is the entry's own copy.
static inline struct key store_key_of(struct store *store, struct entry *entry)
{
    struct key key = store_key(store, entry_key(entry));
    key.entry = entry;
    return key;
}

// NULL if the store is empty. The entry may have expired.
struct entry *store_random_entry(struct store *store);

// A read counts as a hit or a miss, and makes the key less likely to be evicted. A write only makes
// it recent. A peek leaves no trace.
enum key_use {
    KEY_PEEK,
    KEY_READ,
    KEY_WRITE,
};

void key_expire(struct key *key);

// Sets key->entry, and removes the key if it has expired.
ALWAYS_INLINE void key_find(struct key *key, enum key_use use)
{
    struct store *store = key->store;
    key->entry = key->guess.entry;
    if (UNLIKELY(key->entry == NULL || key->guess.version != store->index.version ||
                 !entry_has_key(key->entry, key->name)))
        key->entry = index_find(&store->index, key->hash, key->name);
    if (key->entry != NULL && UNLIKELY(store_has_expired(store, key->entry)))
        key_expire(key);
    if (use == KEY_READ)
        ++*(key->entry ? &store->totals.hits : &store->totals.misses);
    if (key->entry != NULL && use != KEY_PEEK)
        heat_raise(key->entry, store->heat_clock, use == KEY_READ ? HEAT_PER_READ : 0);
}

// What to reserve for the entries and index slots of `count` keys of `name_bytes` in all, with
// `value_bytes` inside the entries.
static inline size_t store_room(const struct store *store, size_t count, size_t name_bytes,
                                size_t value_bytes)
{
    return index_room(&store->index, count) +
           2 * (name_bytes + value_bytes + count * ENTRY_MAX_OVERHEAD);
}

// These two replace any old value. The first returns the value's bytes, for the caller to fill;
// entry_can_hold must allow them. The second leaves the root 0.
char *key_put_inline(struct key *key, enum value_type type, size_t length, int64_t expiry);
void key_put_rooted(struct key *key, enum value_type type, int64_t expiry);
// Changes the length of an inline value, and keeps its start.
char *key_resize_inline(struct key *key, size_t length);
void key_set_expiry(struct key *key, int64_t expiry);
void key_remove(struct key *key);

// Gives `to` the value and expiry of `from`, a different key, and with `move` removes `from`.
// A move within one store takes constant time.
size_t key_copy_room(const struct key *from, const struct key *to, bool move);
void key_copy(struct key *from, struct key *to, bool move);

// The functions above call this. So must any command that changes a value in place.
static inline void key_changed(const struct key *key)
{
    watch_note_change(&key->store->watches, key->hash);
}

// The bytes that an entry and its nodes take. Reads every node.
size_t store_entry_size(const struct store *store, const struct entry *entry);

// Aborts unless the arena, the index and every tree agree with each other.
void store_check(struct store *store);
