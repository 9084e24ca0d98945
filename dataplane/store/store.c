#include "store/store.h"

#include "base/random.h"

struct store *store_create(void *memory, size_t size, uint64_t seed)
{
    size_t fixed = roundup(sizeof(struct store) + size / GHOST_SHARE, ARENA_PAGE_SIZE);
    CHECK(size > fixed + 2 * arena_pages_for(0) * ARENA_PAGE_SIZE);

    struct store *store = memory;
    arena_init(&store->arena, (char *)memory + fixed, size - fixed);
    store->blank = index_make_blank(&store->arena);
    for (unsigned tenant = 0; tenant < TENANT_MAX_COUNT; tenant++) {
        struct keyspace *keyspace = &store->keyspaces[tenant];
        keyspace->store = store;
        keyspace->tenant = tenant;
        index_init(&keyspace->index, &store->arena, store->blank, tenant, seed);
    }
    store->keyspaces[TENANT_DEFAULT].watches =
        (struct watch_table){.slots = store->default_watches, .mask = WATCH_SLOTS - 1};
    keyspace_enter(&store->keyspaces[TENANT_DEFAULT]);
    store->itself = store;
    store->siblings = &store->itself;
    store->sibling_count = 1;
    store->seed = seed;
    store->heat_scale = UINT64_MAX / (size / HEAT_TICKS_PER_TURNOVER);
    store->ghosts = (struct ghosts){(uint8_t *)(store + 1), size / GHOST_SHARE};
    store->random = index_hash(seed, BYTES("what clients see must not reveal the seed"));
    return store;
}

struct entry *keyspace_random_entry(struct keyspace *keyspace)
{
    while (keyspace->index.count > 0) {
        struct entry *entries[INDEX_BUCKET_SLOTS];
        uint64_t position = random_next(&keyspace->store->random);
        size_t count = index_sample(&keyspace->index, &position, entries);
        if (count > 0)
            return entries[random_below(&keyspace->store->random, count)];
    }
    return NULL;
}

void key_drop(struct key *key)
{
    struct store *store = key->store;
    struct keyspace_totals *totals = &key->keyspace->totals;
    if (!keyspace_is_void(key->keyspace, key->entry)) {
        counter_add(store_has_expired(store, key->entry) ? &totals->expired : &totals->evicted, 1);
        if (store->observer != NULL)
            store->observer->drop(store->observer, key);
    }
    key_remove(key);
}

// What an entry is to become.
struct shape {
    enum value_type type;
    bool rooted;
    size_t value_length;
    int64_t expiry;
};

static struct shape shape_of(const struct entry *entry)
{
    return (struct shape){entry->type, entry->rooted, entry_value_length(entry),
                          entry_expiry(entry)};
}

static void write_expiry(const struct key *key, int64_t expiry)
{
    struct segment *segment = index_segment(&key->keyspace->index, key->hash);
    segment->earliest_expiry = MIN(segment->earliest_expiry, expiry);
    store_u64(entry_expiry_field(key->entry), expiry);
}

static void count_expiring(struct keyspace *keyspace, int change)
{
    keyspace->expiring_count += change;
    keyspace->store->expiring_count += change;
}

static unsigned first_heat(const struct key *key, bool was_missed)
{
    struct keyspace *keyspace = key->keyspace;
    unsigned clock = keyspace_heat_clock(keyspace);
    if (!was_missed)
        return clock + HEAT_GRACE;
    bool has_returned = ghosts_have(&key->store->ghosts, key->hash, clock);
    keyspace->demand.fills++;
    keyspace->demand.returns += has_returned;
    return clock + has_returned * HEAT_LATER_READ;
}

// Gives the key a new entry, whose value is not set, and returns the old one for the caller to
// free.
static struct entry *renew_entry(struct key *key, struct shape shape)
{
    struct store *store = key->store;
    struct keyspace *keyspace = key->keyspace;
    struct entry *old = key->entry;
    keyspace_enter(keyspace);
    bool is_long = key->name.length >= ENTRY_LONG_LENGTHS || shape.value_length > UINT8_MAX ||
                   keyspace->tenant != TENANT_DEFAULT;
    bool expires = shape.expiry != NO_EXPIRY;
    size_t header = sizeof(uint32_t) * (1 + shape.rooted + is_long + 2 * expires);
    unsigned generation = 0;
    if (UNLIKELY(store->observer != NULL))
        generation =
            old ? old->generation : store->observer->enter(store->observer, keyspace, key->name);
    bool was_read = old ? old->was_read : heat_was_missed(&store->misses, key->hash);
    unsigned heat = old ? old->heat : first_heat(key, was_read);
    struct entry *entry =
        arena_alloc(&store->arena, ARENA_ENTRY, header + key->name.length + shape.value_length);
    *entry = (struct entry){
        .value_length = shape.value_length,
        .key_length = is_long ? ENTRY_LONG_LENGTHS : key->name.length,
        .rooted = shape.rooted,
        .expires = expires,
        .type = shape.type,
        .generation = generation,
        .was_read = was_read,
        .heat = heat,
    };
    if (shape.rooted)
        *entry->root = 0;
    if (is_long) {
        entry_long_lengths(entry)[0] = key->name.length;
        entry_set_long_value(entry, shape.value_length, keyspace->tenant);
    }
    memcpy((char *)entry + header, key->name.data, key->name.length);

    if (old != NULL) {
        index_replace(&keyspace->index, key->hash, old, entry);
    } else {
        if (UNLIKELY(keyspace->index.segment_count == 0))
            tenant_set_add(&store->occupied, keyspace->tenant);
        index_insert(&keyspace->index, key->hash, entry);
    }
    count_expiring(keyspace, expires - (old != NULL && old->expires));
    key->entry = entry;
    if (expires)
        write_expiry(key, shape.expiry);
    return old;
}

void store_free_entry(struct store *store, struct entry *entry)
{
    if (entry->rooted)
        node_discard(&store->arena, *entry->root);
    arena_free(&store->arena, entry);
}

static void put(struct key *key, struct shape shape)
{
    key_changed(key);
    struct entry *old = key->entry;
    if (old != NULL && !old->rooted && !shape.rooted &&
        entry_value_length(old) == shape.value_length &&
        old->expires == (shape.expiry != NO_EXPIRY)) {
        old->type = shape.type;
        if (old->expires)
            write_expiry(key, shape.expiry);
    } else if ((old = renew_entry(key, shape)) != NULL) {
        store_free_entry(key->store, old);
    }
}

char *key_put_inline(struct key *key, enum value_type type, size_t length, int64_t expiry)
{
    put(key, (struct shape){type, false, length, expiry});
    return entry_value(key->entry);
}

void key_put_rooted(struct key *key, enum value_type type, int64_t expiry)
{
    put(key, (struct shape){type, true, 0, expiry});
}

// Hands a value from one entry to another of the same store.
static void hand_over_value(struct arena *arena, struct entry *from, struct entry *to)
{
    if (!from->rooted) {
        memcpy(entry_value(to), entry_value(from),
               MIN(entry_value_length(from), entry_value_length(to)));
    } else if (*from->root != 0) {
        node_attach(arena, to, to->root, node_at(arena, *from->root));
        *from->root = 0;
    }
}

static void reshape(struct key *key, struct shape shape)
{
    struct entry *old = renew_entry(key, shape);
    hand_over_value(&key->store->arena, old, key->entry);
    arena_free(&key->store->arena, old);
}

char *key_resize_inline(struct key *key, size_t length)
{
    key_changed(key);
    struct entry *entry = key->entry;
    const struct arena *arena = &key->store->arena;
    size_t size = entry_value(entry) - (char *)entry + length;
    if (arena_round(arena, ARENA_ENTRY, size) != arena_class_of(arena, entry)->size ||
        (!entry_is_long(entry) && length > UINT8_MAX))
        reshape(key, (struct shape){entry->type, false, length, entry_expiry(entry)});
    else if (entry_is_long(entry))
        entry_set_long_value(entry, length, key->keyspace->tenant);
    else
        entry->value_length = length;
    return entry_value(key->entry);
}

void key_set_expiry(struct key *key, int64_t expiry)
{
    key_changed(key);
    struct shape shape = shape_of(key->entry);
    shape.expiry = expiry;
    if (key->entry->expires != (expiry != NO_EXPIRY))
        reshape(key, shape);
    else if (expiry != NO_EXPIRY)
        write_expiry(key, expiry);
}

void key_remove(struct key *key)
{
    if (UNLIKELY(key->store->observer != NULL))
        key->store->observer->leave(key->store->observer, key);
    key_changed(key);
    keyspace_enter(key->keyspace);
    count_expiring(key->keyspace, -key->entry->expires);
    index_remove(&key->keyspace->index, key->hash, key->entry);
    store_free_entry(key->store, key->entry);
    key->entry = NULL;
}

size_t key_copy_room(const struct key *from, const struct key *to, bool move)
{
    size_t room = keyspace_room(to->keyspace, 1, to->name.length, entry_value_length(from->entry));
    if (from->entry->rooted && !(move && from->store == to->store))
        room += node_tree_size(&from->store->arena, *from->entry->root);
    return room;
}

void key_copy(struct key *from, struct key *to, bool move)
{
    struct arena *arena = &to->store->arena;
    struct entry *source = from->entry;
    put(to, shape_of(source));
    if (source->rooted && !(move && from->store == to->store))
        node_attach(arena, to->entry, to->entry->root,
                    node_tree_copy(arena, &from->store->arena, *source->root));
    else
        hand_over_value(arena, source, to->entry);
    if (move)
        key_remove(from);
}

size_t store_entry_size(const struct store *store, const struct entry *entry)
{
    return arena_class_of(&store->arena, entry)->size +
           (entry->rooted ? node_tree_size(&store->arena, *entry->root) : 0);
}
