#include "store/collection.h"

// The most that one cell of a small collection counts for in a load.
#define SMALL_CELL_BYTES (sizeof(uint64_t) + 2 * (size_t)SMALL_MAX_LENGTH)
#define HASH_PIECE 1024

// A long name is hashed in pieces, so that it hashes alike in a request and in a blob.
static NEVER_INLINE uint64_t hash_in_pieces(uint64_t seed, const struct value *whole)
{
    struct value name = *whole;
    char piece[HASH_PIECE];
    for (size_t offset = 0; offset < name.bytes.length; offset += HASH_PIECE) {
        size_t length = MIN(name.bytes.length - offset, HASH_PIECE);
        value_copy(name, offset, length, piece);
        seed = index_hash(seed, (struct bytes){piece, length});
    }
    return seed;
}

bool encoding_key(enum encoding encoding, uint64_t seed, struct value name, struct tree_key *key)
{
    uint64_t lead = 0;
    if (encoding == ENCODING_HASHED) {
        value_assign(&key->name, name);
        lead = LIKELY(name.blob == 0 && name.bytes.length <= HASH_PIECE)
                   ? index_hash(seed, name.bytes)
                   : hash_in_pieces(seed, &key->name);
    } else if (encoding == ENCODING_INTEGERS) {
        int64_t number;
        if (name.blob != 0 || !decimal_parse(name.bytes, &number))
            return false;
        lead = (uint64_t)number ^ UINT64_C(1) << 63;
        name = value_of_bytes(BYTES(""));
    } else if (encoding != ENCODING_ORDERED && name.bytes.length > SMALL_MAX_LENGTH) {
        return false;
    }
    tree_key_set(key, lead, encoding_lead_length(encoding), name);
    return true;
}

const char *collection_encoding_name(const struct key *key)
{
    static const char *const names[] = {
        [ENCODING_ORDERED] = "btree",     [ENCODING_LISTED] = "listed",
        [ENCODING_INTEGERS] = "integers", [ENCODING_HASHED] = "hashed",
        [ENCODING_SCORED] = "scored",     [ENCODING_INDEXED] = "indexed",
    };
    return names[tree_node_tag(node_at(&key->store->arena, *key->entry->root))];
}

struct value collection_name(const struct collection *collection, const struct cell *cell,
                             struct tree_key *room)
{
    if (collection->tree.tag == ENCODING_INTEGERS)
        return value_of_bytes(
            (struct bytes){room->bytes, decimal_format(room->bytes, cell_integer(cell))});
    return cell_key(collection->tree.rope.arena, cell, encoding_lead_length(collection->tree.tag),
                    room);
}

bool collection_find(const struct collection *collection, struct value name, struct lookup *lookup)
{
    const struct tree *tree = &collection->tree;
    value_assign(&lookup->name, name);
    lookup->place = (struct rope_place){0};
    lookup->fits = encoding_key(tree->tag, collection->seed, name, &lookup->key);
    if (!lookup->fits)
        lookup->found = false;
    else if (tree->tag == ENCODING_LISTED || tree->tag == ENCODING_SCORED)
        lookup->found =
            tree_seek_name(tree, &lookup->key, encoding_lead_length(tree->tag), &lookup->place);
    else
        lookup->found = tree_seek(tree, &lookup->key, &lookup->place);
    return lookup->found;
}

static size_t small_max_count(const struct collection *collection, enum encoding encoding)
{
    return collection->type == TYPE_HASH || encoding == ENCODING_INTEGERS ? SMALL_MAX_FIELDS
                                                                          : SMALL_MAX_MEMBERS;
}

static bool is_small(const struct collection *collection)
{
    return collection->tree.tag == ENCODING_LISTED || collection->tree.tag == ENCODING_INTEGERS;
}

static NEVER_INLINE void convert(struct collection *collection, enum encoding encoding)
{
    struct collection old = *collection;
    struct arena *arena = old.tree.rope.arena;
    arena_ref old_root = *old.tree.rope.root;
    old.tree.rope.root = &old_root;
    *collection->tree.rope.root = 0;
    collection->tree.tag = encoding;
    if (old_root == 0)
        return;
    struct tree_walk walk = tree_walk_from(&old.tree, tree_gap(&old.tree, 0));
    for (size_t left = collection_count(&old); left > 0; left--) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        struct tree_key room;
        struct lookup lookup;
        collection_find(collection, collection_name(&old, &cell, &room), &lookup);
        tree_insert(&collection->tree, lookup.place, &lookup.key, cell_value(arena, &cell).bytes);
    }
    node_discard(arena, old_root);
}

void collection_put(struct collection *collection, struct lookup *lookup, struct bytes value)
{
    if (is_small(collection)) {
        size_t count = collection_count(collection) + !lookup->found;
        if (UNLIKELY(!lookup->fits || value.length > SMALL_MAX_LENGTH ||
                     count > small_max_count(collection, collection->tree.tag))) {
            bool stays_small = MAX(lookup->name.bytes.length, value.length) <= SMALL_MAX_LENGTH &&
                               count <= small_max_count(collection, ENCODING_LISTED);
            convert(collection, stays_small ? ENCODING_LISTED : ENCODING_HASHED);
            collection_find(collection, lookup->name, lookup);
        }
    }
    if (lookup->found)
        tree_replace(&collection->tree, lookup->place, &lookup->key, value);
    else
        tree_insert(&collection->tree, lookup->place, &lookup->key, value);
}

bool collection_remove(const struct collection *collection, struct value name)
{
    struct lookup lookup;
    if (collection_find(collection, name, &lookup))
        tree_remove(&collection->tree, lookup.place);
    return lookup.found;
}

size_t collection_room(const struct collection *collection, struct tree_load load)
{
    const struct arena *arena = collection->tree.rope.arena;
    size_t room = tree_room(arena, *collection->tree.rope.root, load);
    if (collection->pair != NULL) {
        // The index holds a score beside each name.
        load.cell_bytes += load.count * sizeof(uint32_t);
        return room + tree_room(arena, collection->pair->link[1], load);
    }
    if (!is_small(collection) && collection->type != TYPE_ZSET)
        return room;
    // The next encoding may take all that is here, and the whole load. Only a sorted set
    // keeps its first tree growing after that.
    if (collection->type != TYPE_ZSET)
        room = MIN(room, SMALL_MAX_FIELDS * (size_t)LEAF_MAX_SIZE);
    size_t count = collection_count(collection);
    load.count += count;
    load.cell_bytes += count * SMALL_CELL_BYTES + load.count * sizeof(uint32_t);
    return room + tree_room(arena, 0, load);
}

static uint32_t cell_hash(const struct cell *cell)
{
    return cell_lead(cell) >> 32;
}

struct scan_step collection_scan(const struct collection *collection, uint64_t cursor, size_t count)
{
    const struct tree *tree = &collection->tree;
    struct tree_key key;
    tree_key_set(&key, cursor << 32, sizeof(uint32_t), value_of_bytes(BYTES("")));
    struct scan_step step = {.gap = tree_bound(tree, &key, LEFT)};
    size_t left = tree_count(tree) - tree_rank(tree, step.gap);
    struct tree_walk walk = tree_walk_from(tree, step.gap);
    for (uint32_t last = 0; step.count < left; step.count++) {
        struct cell cell = tree_walk_next(&walk, RIGHT);
        if (step.count >= count && cell_hash(&cell) != last) {
            step.cursor = cell_hash(&cell);
            break;
        }
        last = cell_hash(&cell);
    }
    return step;
}

void collection_check(const struct collection *collection)
{
    enum encoding encoding = collection->tree.tag;
    tree_check(&collection->tree, encoding != ENCODING_LISTED);
    if (is_small(collection) || (encoding == ENCODING_SCORED && collection->pair == NULL))
        CHECK(collection_count(collection) <= small_max_count(collection, encoding));
}
