// The walk goes through each tenant's index in hash order, which stays true while the index
// changes. The target ignores writes that build on keys which it lacks, and the walk brings those
// keys later.
#include "replica/effect_copy.h"

#include "replica/effect_follow.h"
#include "replica/effect_piece.h"
#include "replica/effect_walk.h"
#include "store/collection.h"

// A step's work is counted in bytes emitted, and a key that it looks at counts as this many.
#define STEP_WORK ((size_t)32 << 10)
#define KEY_WORK 24
#define SENT_KEY_WORK 96
// A key that is replaced again and again from keys that the target lacks goes in one step at last.
#define MOST_RESTARTS 3

void effect_copy_start(struct effects *effects, unsigned store, const struct slot_set *slots)
{
    struct store_copy *copy = &effects->stores[store].copy;
    effect_copy_cancel(effects, store);
    copy->is_running = true;
    copy->tenant = 0;
    copy->place = 0;
    copy->slots = *slots;
}

void effect_copy_forget(struct effects *effects, unsigned slot)
{
    struct store_copy *copy = &effect_store_of(effects, slot)->copy;
    slot_set_put(&copy->slots, slot, false);
    copy->unfinished.is_open &= copy->unfinished.slot != slot;
}

void effect_copy_cancel(struct effects *effects, unsigned store)
{
    struct store_copy *copy = &effects->stores[store].copy;
    copy->is_running = false;
    copy->unfinished.is_open = false;
    copy->owed_count = 0;
    copy->owed_tried = 0;
}

static bool has_passed(const struct store_copy *copy, unsigned tenant, uint64_t hash)
{
    return tenant < copy->tenant || (tenant == copy->tenant && hash < copy->place);
}

// `owed_count` if the key is not owed.
static unsigned find_owed(const struct store_copy *copy, const struct key *key)
{
    unsigned at = 0;
    while (at < copy->owed_count &&
           (copy->owed[at].hash != key->hash || copy->owed[at].tenant != key->keyspace->tenant))
        at++;
    return at;
}

static struct owed_key take_owed(struct store_copy *copy, unsigned at)
{
    struct owed_key owed = copy->owed[at];
    copy->owed_count--;
    copy->owed_tried -= at < copy->owed_tried;
    memmove(&copy->owed[at], &copy->owed[at + 1], (copy->owed_count - at) * sizeof(owed));
    return owed;
}

bool copy_has_sent(const struct effect_store *own, const struct key *key)
{
    const struct store_copy *copy = &own->copy;
    return has_passed(copy, key->keyspace->tenant, key->hash) && !follow_wants(own, key) &&
           find_owed(copy, key) == copy->owed_count;
}

void copy_owe(struct effect_store *own, const struct key *key, bool was_unfinished)
{
    struct store_copy *copy = &own->copy;
    struct owed_key owed = {key->hash, key->keyspace->tenant, 0};
    if (was_unfinished || follow_wants(own, key))
        owed.restarts = copy->unfinished.restarts + 1;
    if (follow_wants(own, key))
        copy_abandon(own);
    if (!has_passed(copy, owed.tenant, owed.hash) || find_owed(copy, key) < copy->owed_count)
        return;
    if (copy->owed_count < COPY_MAX_OWED) {
        copy->owed[copy->owed_count++] = owed;
    } else {
        copy->tenant = owed.tenant;
        copy->place = owed.hash;
    }
}

static struct key unfinished_key(struct effect_store *own)
{
    struct unfinished *unfinished = &own->copy.unfinished;
    return (struct key){.name = {unfinished->name, unfinished->name_length},
                        .hash = unfinished->hash,
                        .store = own->store,
                        .keyspace = &own->store->keyspaces[unfinished->tenant]};
}

void copy_abandon(struct effect_store *own)
{
    struct key key = unfinished_key(own);
    own->copy.unfinished.is_open = false;
    // This may come from an eviction that makes room for `pieces`.
    writer_step(&own->removals, KIND_REMOVE | KIND_UNFINISHED, own->copy.unfinished.slot, &key);
    writer_emit(&own->removals, EFFECT_COPY);
}

static void name_unfinished(struct unfinished *unfinished, const struct key *key)
{
    unfinished->hash = key->hash;
    unfinished->name_length = key->name.length;
    memcpy(unfinished->name, key->name.data, key->name.length);
}

void copy_rename(struct effect_store *own, const struct key *to)
{
    struct key from = unfinished_key(own);
    writer_step(&own->pieces, KIND_RENAME | KIND_UNFINISHED, own->copy.unfinished.slot, &from);
    writer_text(&own->pieces, value_of_bytes(to->name));
    writer_emit(&own->pieces, EFFECT_COPY);
    name_unfinished(&own->copy.unfinished, to);
}

static uint8_t encoding_of(const struct key *key)
{
    bool is_collection = key->entry->type != TYPE_STRING && key->entry->type != TYPE_LIST;
    return is_collection ? collection_of_key(key).tree.tag : 0;
}

// Returns the bytes that it has sent. It may evict.
static size_t send_next_piece(struct effect_store *own, size_t limit)
{
    struct unfinished *unfinished = &own->copy.unfinished;
    struct key key = unfinished_key(own);
    key.entry = index_find(&key.keyspace->index, key.hash, key.name);
    if (unfinished->encoding != encoding_of(&key))
        unfinished->sent = 0;
    unfinished->encoding = encoding_of(&key);
    struct piece piece = piece_measure(&key, unfinished->sent, limit);
    writer_reserve(&own->pieces, piece.bytes);
    if (unfinished->is_open) {
        key.entry = index_find(&key.keyspace->index, key.hash, key.name);
        unfinished->sent += piece.count;
        unfinished->is_open = unfinished->sent < value_size(&key);
        piece_open(&own->pieces, unfinished->slot, &key,
                   (piece.first == 0 ? PIECE_FIRST : 0) | (unfinished->is_open ? 0 : PIECE_LAST));
        piece_write(&own->pieces, &key, piece);
    }
    writer_emit(&own->pieces, EFFECT_COPY);
    return piece.bytes;
}

static void open_unfinished(struct effect_store *own, const struct key *key, unsigned restarts)
{
    struct unfinished *unfinished = &own->copy.unfinished;
    unfinished->is_open = true;
    unfinished->tenant = key->keyspace->tenant;
    unfinished->slot = slot_of_key(key->name);
    unfinished->restarts = restarts;
    unfinished->sent = 0;
    unfinished->credit = 0;
    name_unfinished(unfinished, key);
}

// Sends a key that is one piece, and adds to `work`. It moves no key. False if the key is larger.
static bool send_whole(struct effect_store *own, const struct key *key, size_t *work)
{
    struct piece piece = piece_measure(key, 0, PIECE_SIZE);
    if (piece.count < value_size(key) || piece.bytes > 2 * PIECE_SIZE)
        return false;
    piece_open(&own->pieces, slot_of_key(key->name), key, PIECE_FIRST | PIECE_LAST);
    piece_write(&own->pieces, key, piece);
    writer_emit(&own->pieces, EFFECT_COPY);
    *work += SENT_KEY_WORK + key->name.length + piece.bytes;
    return true;
}

// Lists the keys to copy from `*place` to the end of its bucket, in hash order, and moves on.
static size_t list_keys(struct effect_store *own, unsigned tenant, uint64_t *place,
                        struct key keys[INDEX_SEGMENT_SLOTS], size_t *work)
{
    struct keyspace *keyspace = &own->store->keyspaces[tenant];
    struct entry *entries[INDEX_SEGMENT_SLOTS];
    size_t listed = index_scan(&keyspace->index, place, entries);
    size_t count = 0;
    *work += (listed + 1) * KEY_WORK;
    for (size_t i = 0; i < listed; i++) {
        if (!slot_set_has(&own->copy.slots, slot_of_key(entry_key(entries[i]))) ||
            entry_expiry(entries[i]) == EXPIRY_UNFINISHED || keyspace_is_void(keyspace, entries[i]))
            continue;
        struct key key = keyspace_key_of(keyspace, entries[i]);
        size_t at = count++;
        for (; at > 0 && keys[at - 1].hash > key.hash; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    return count;
}

static bool find_by_hash(struct effect_store *own, struct owed_key owed, struct key *key)
{
    struct key keys[INDEX_SEGMENT_SLOTS];
    uint64_t place = owed.hash;
    size_t work = 0;
    if (list_keys(own, owed.tenant, &place, keys, &work) == 0)
        return false;
    *key = keys[0];
    return key->hash == owed.hash && !follow_wants(own, key);
}

static void move_to(struct store_copy *copy, uint64_t place)
{
    copy->place = place;
    copy->tenant += place == 0;
}

static void walk_bucket(struct effect_store *own, size_t *work)
{
    struct store_copy *copy = &own->copy;
    if (copy->place == 0) {
        copy->tenant = store_next_tenant(own->store, copy->tenant);
        if (copy->tenant == TENANT_MAX_COUNT)
            return;
        *work += STEP_WORK / 8;
        if (census_count(&own->census, copy->tenant, &copy->slots) == 0) {
            copy->tenant++;
            return;
        }
    }
    struct key keys[INDEX_SEGMENT_SLOTS];
    uint64_t next = copy->place;
    size_t count = list_keys(own, copy->tenant, &next, keys, work);
    for (const struct key *key = keys; key < keys + count; key++) {
        if (!send_whole(own, key, work))
            open_unfinished(own, key, 0);
        if (copy->unfinished.is_open || *work >= STEP_WORK) {
            next = key->hash + 1;
            break;
        }
    }
    move_to(copy, next);
}

// Large owed keys wait for the end of the walk, so that what they are made from comes first.
static void open_owed(struct effect_store *own, size_t *work)
{
    struct owed_key owed = take_owed(&own->copy, 0);
    struct key key;
    *work += SENT_KEY_WORK;
    if (!find_by_hash(own, owed, &key))
        return;
    open_unfinished(own, &key, owed.restarts);
    while (owed.restarts >= MOST_RESTARTS && own->copy.unfinished.is_open)
        *work += send_next_piece(own, PIECE_SIZE);
}

bool effect_copy_step(struct effects *effects, unsigned store)
{
    struct effect_store *own = &effects->stores[store];
    struct store_copy *copy = &own->copy;
    for (size_t work = 0; copy->is_running && work < STEP_WORK;) {
        if (copy->unfinished.is_open)
            work += SENT_KEY_WORK + send_next_piece(own, PIECE_SIZE);
        else if (copy->tenant < TENANT_MAX_COUNT)
            walk_bucket(own, &work);
        else if (copy->owed_count > 0)
            open_owed(own, &work);
        else
            copy->is_running = false;
    }
    return !copy->is_running;
}

void copy_catch_up(struct effect_store *own)
{
    struct store_copy *copy = &own->copy;
    while (copy->owed_tried < copy->owed_count) {
        struct key key;
        size_t work = 0;
        if (find_by_hash(own, copy->owed[copy->owed_tried], &key) && !send_whole(own, &key, &work))
            copy->owed_tried++;
        else
            take_owed(copy, copy->owed_tried);
    }
    struct unfinished *unfinished = &copy->unfinished;
    while (unfinished->is_open && unfinished->credit > 0) {
        size_t sent = send_next_piece(own, MIN(unfinished->credit, PIECE_SIZE));
        unfinished->credit -= MIN(unfinished->credit, sent);
    }
}
