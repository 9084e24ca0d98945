// One core's keys: an arena, and a keyspace in it for each tenant. Whoever uses a store holds it
// alone; anyone may read its counters.
//
// A write reserves its memory first (see arena.h), so no function here can fail, and an entry or
// node stays where it is until that key is written or a function of reclaim.h or quota.h runs.
#pragma once

#include "api/tenant_set.h"
#include "store/demand.h"
#include "store/ghosts.h"
#include "store/index.h"
#include "store/node.h"
#include "store/observer.h"
#include "store/watch.h"

#define STORE_MAX_FLUSHED 64

struct keyspace_totals {
    struct counter hits;
    struct counter misses;
    struct counter expired;
    struct counter evicted;
};

// A keyspace's part in its tenant's quota for the node: see quota.h.
struct quota_share {
    uint64_t limit;         // 0 for none
    unsigned slots;         // in a cluster, `limit` is the share of so many
    uint64_t next_review;   // of the account's allocated_bytes
    unsigned heat_clock;    // ticks 16 times while a quota's worth is written
    struct counter coldest; // 1 + the heat of the last key offered for eviction; 0 before any
    struct counter staged;  // bytes of a copy under way, which do not count yet
};

struct keyspace {
    _Alignas(CACHE_LINE) struct index index;
    struct store *store;
    unsigned tenant;
    uint32_t void_count; // keys of emptied slots, which count as missing until they are removed
    struct watch_table watches;
    struct keyspace_totals totals;
    struct quota_share quota;
    struct arena_account account;
    size_t expiring_count;
    uint32_t flush_count;
    uint64_t eviction_hand;
    uint64_t expiry_hand;
    struct demand demand;
};

// The keys of a keyspace as it was before a flush, while they are freed.
struct flushed_keys {
    struct index index;
    struct arena_account account;
    uint64_t position;
};

struct store {
    int64_t now_ms;
    unsigned heat_clock; // ticks 16 times while an arena's worth is written
    uint64_t heat_scale; // ticks for each byte, in units of 2^-64
    struct store_observer *observer;
    uint64_t seed;
    size_t expiring_count;
    uint64_t random;
    const struct segment *blank;
    struct tenant_set occupied; // those whose index has a segment

    const struct keyspace *pinner; // whose keys are pinned
    size_t pinned_count;
    size_t pinned_bytes; // at least
    arena_ref staged;    // a tree that no key has yet: see staged_copy.h
    const struct keyspace *stager;

    struct keyspace *victim; // of eviction, for `victim_rounds` more
    unsigned victim_rounds;
    size_t full_at_bytes; // the use at which free pages last ran low
    unsigned swept_tenant;
    int64_t next_sweep_ms;

    // The node's stores, which share each quota. This one is among them.
    struct store *const *siblings;
    unsigned sibling_count;
    unsigned limited_count; // keyspaces with a quota
    unsigned trimmed_tenant;
    struct counter held_slots; // in a cluster: those that may have keys here
    // A bit for each tenant that may be over its quota. Siblings set them too.
    _Alignas(CACHE_LINE) _Atomic uint64_t unsettled[TENANT_MAX_COUNT / 64];

    _Alignas(CACHE_LINE) struct arena arena;
    uint64_t flushed_set; // a bit for each of `flushed` that is in use
    struct flushed_keys flushed[STORE_MAX_FLUSHED];
    struct keyspace keyspaces[TENANT_MAX_COUNT];
    struct watch_slot default_watches[WATCH_SLOTS];
    struct recent_misses misses;
    struct ghosts ghosts;
    struct store *itself; // the siblings of a lone store
};

// A key's name and, after key_find, its entry.
struct key {
    struct bytes name;
    uint64_t hash;
    struct store *store;
    struct keyspace *keyspace;
    struct entry *entry; // NULL if there is none
    struct guess guess;  // from prefetching, to save key_find a search
};

// Lays a store out in `memory`, which is zeroed and aligned to ARENA_PAGE_SIZE. Stores that share
// a seed hash keys alike, in every keyspace.
struct store *store_create(void *memory, size_t size, uint64_t seed);

static inline void store_set_time(struct store *store, int64_t now_ms)
{
    store->now_ms = now_ms;
    store->heat_clock = (__uint128_t)store->arena.allocated_bytes * store->heat_scale >> 64;
}

static inline bool store_has_expired(const struct store *store, const struct entry *entry)
{
    return entry->expires && entry_expiry(entry) < store->now_ms;
}

static inline bool keyspace_is_void(const struct keyspace *keyspace, const struct entry *entry)
{
    const struct store_observer *observer = keyspace->store->observer;
    return UNLIKELY(keyspace->void_count > 0) && observer->is_void(observer, keyspace, entry);
}

// Whether the key is this node's to list and to expire.
static inline bool store_leads(const struct store *store, const struct entry *entry)
{
    return store->observer == NULL || store->observer->leads(store->observer, entry);
}

static inline size_t keyspace_led_count(const struct keyspace *keyspace)
{
    const struct store_observer *observer = keyspace->store->observer;
    return observer != NULL ? observer->count_led(observer, keyspace) : keyspace->index.count;
}

// The first tenant from that number on that may have keys here; TENANT_MAX_COUNT if there is none.
static inline unsigned store_next_tenant(const struct store *store, unsigned from)
{
    return tenant_set_next(&store->occupied, from);
}

// Charges what is allocated and freed from now on to this keyspace. key_find does it too.
static inline void keyspace_enter(struct keyspace *keyspace)
{
    keyspace->store->arena.account = &keyspace->account;
}

static inline size_t keyspace_bytes(const struct keyspace *keyspace)
{
    return counter_read(&keyspace->account.used_bytes);
}

// For a thread that does not hold the store.
static inline size_t keyspace_peek_count(const struct keyspace *keyspace)
{
    return FIELD_PEEK(keyspace->index.count);
}

static inline unsigned keyspace_heat_clock(const struct keyspace *keyspace)
{
    return keyspace->quota.limit != 0 ? keyspace->quota.heat_clock : keyspace->store->heat_clock;
}

static inline struct key keyspace_key(struct keyspace *keyspace, struct bytes name)
{
    return (struct key){.name = name,
                        .hash = index_hash(keyspace->index.seed, name),
                        .store = keyspace->store,
                        .keyspace = keyspace};
}

// The key of an entry that came from the index. Its name is the entry's own copy.
static inline struct key keyspace_key_of(struct keyspace *keyspace, struct entry *entry)
{
    struct key key = keyspace_key(keyspace, entry_key(entry));
    key.entry = entry;
    return key;
}

// NULL if the keyspace is empty. The entry may have expired.
struct entry *keyspace_random_entry(struct keyspace *keyspace);

// A read counts as a hit or a miss, and makes the key less likely to be evicted. A write only makes
// it recent. A peek leaves no trace.
enum key_use {
    KEY_PEEK,
    KEY_READ,
    KEY_WRITE,
};

// Removes a key that is void or has expired, or else evicts it.
void key_drop(struct key *key);

// Sets key->entry, and removes the key if it has expired.
ALWAYS_INLINE void key_find(struct key *key, enum key_use use)
{
    struct keyspace *keyspace = key->keyspace;
    key->store->arena.account = &keyspace->account;
    key->entry = key->guess.entry;
    if (UNLIKELY(key->entry == NULL || key->guess.version != keyspace->index.version ||
                 !entry_has_key(key->entry, key->name)))
        key->entry = index_find(&keyspace->index, key->hash, key->name);
    if (key->entry != NULL && UNLIKELY(store_has_expired(key->store, key->entry) ||
                                       keyspace_is_void(keyspace, key->entry))) {
        struct key dropped = *key; // so that `key` may stay in registers
        key_drop(&dropped);
        key->entry = NULL;
    }
    if (use == KEY_READ)
        counter_add(key->entry ? &keyspace->totals.hits : &keyspace->totals.misses, 1);
    if (key->entry != NULL && use != KEY_PEEK)
        heat_raise(key->entry, keyspace_heat_clock(keyspace), use == KEY_READ);
    else if (use == KEY_READ)
        heat_note_miss(&key->store->misses, key->hash);
}

// What to reserve for the entries and index slots of `count` keys of `name_bytes` in all, with
// `value_bytes` inside the entries.
static inline size_t keyspace_room(const struct keyspace *keyspace, size_t count, size_t name_bytes,
                                   size_t value_bytes)
{
    return index_room(&keyspace->index, count) +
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

// Gives `to` the value and expiry of `from`, another key of its tenant, and with `move` removes
// `from`. A move within one store takes constant time.
size_t key_copy_room(const struct key *from, const struct key *to, bool move);
void key_copy(struct key *from, struct key *to, bool move);

// The functions above call this. So must any command that changes a value in place.
ALWAYS_INLINE void key_changed(const struct key *key)
{
    watch_note_change(&key->keyspace->watches, key->hash);
}

// Frees an entry that no index points at, and its value.
void store_free_entry(struct store *store, struct entry *entry);

// The bytes that an entry and its nodes take. Reads every node.
size_t store_entry_size(const struct store *store, const struct entry *entry);

// Aborts unless the arena, the indexes, the accounts and every tree agree with each other.
void store_check(struct store *store);
